// Places times along the plot. A few very long waits, such as a night before an approval, are
// folded, because they would leave no room for anything else.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const SHORTEST_FOLD = 10 * MINUTE;
const MOST_FOLDS = 5;
/** A fold's width, as a share of all that is not folded. */
const FOLD_SHARE = 0.12;
const TICK_SPACING = 96;
const TICK_INTERVALS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12, 24, 48, 168, 720].map((count) => count * HOUR),
].sort((a, b) => a - b);

/**
 * The shortest wait to fold, which dwarfs all shorter ones together, and the total of those.
 * @param {number[]} waits
 */
function foldLimit(waits) {
  let unfolded = 0;
  for (const [index, wait] of waits.toSorted((a, b) => a - b).entries()) {
    const isAmongLongest = waits.length - index <= MOST_FOLDS;
    if (isAmongLongest && wait > SHORTEST_FOLD && wait > 3 * unfolded)
      return { limit: wait, unfolded };
    unfolded += wait;
  }
  return { limit: Infinity, unfolded };
}

/**
 * @param {number[]} times Oldest first.
 * @param {number} left
 * @param {number} right
 */
export function timeAxis(times, left, right) {
  // A clock may have been set back between two events.
  const waits = times.slice(1).map((time, index) => Math.max(0, time - times[index]));
  const { limit, unfolded } = foldLimit(waits);
  const lengths = waits.map((wait) =>
    wait < limit ? wait : FOLD_SHARE * Math.max(unfolded, SECOND),
  );
  const scale =
    (right - left) /
    Math.max(
      SECOND,
      lengths.reduce((sum, length) => sum + length, 0),
    );
  const interval = TICK_INTERVALS.find((candidate) => candidate * scale >= TICK_SPACING);

  /** The x of each time. */
  const xs = [left];
  /** @type {{ from: number, to: number, wait: number }[]} */
  const folds = [];
  const ticks = [{ x: left, time: times[0] }];
  waits.forEach((wait, index) => {
    const [start, from] = [times[index], xs[index]];
    xs.push(from + lengths[index] * scale);
    if (wait >= limit) {
      folds.push({ from, to: xs[index + 1], wait });
    } else if (interval) {
      for (
        let time = Math.ceil(start / interval) * interval;
        time < start + wait;
        time += interval
      ) {
        const x = from + (time - start) * scale;
        if (x - ticks[ticks.length - 1].x >= TICK_SPACING - 1) ticks.push({ x, time });
      }
    }
  });
  return { xs, folds, ticks, left, right };
}

/** @typedef {ReturnType<typeof timeAxis>} TimeAxis */
