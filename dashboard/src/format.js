// Numbers and times in words. Times are in the browser's zone.

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const DATE_TIME = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});
const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

/** @param {string | number} time */
export const timeOfDay = (time) => TIME.format(new Date(time));
/** @param {string | number} time */
export const day = (time) => DAY.format(new Date(time));
/** @param {string | number} time */
export const dateTime = (time) => DATE_TIME.format(new Date(time));
/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Such as "3m 20s", or with one unit, "3m".
 * @param {number} milliseconds
 */
export function duration(milliseconds, units = 2) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const amounts = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(
    Math.floor,
  );
  const first = amounts.findIndex((amount) => amount > 0);
  if (first < 0) return "0s";
  return amounts
    .map((amount, index) => amount > 0 && `${amount}${"dhms"[index]}`)
    .slice(first, first + units)
    .filter(Boolean)
    .join(" ");
}

/** @param {{ min: number | null, max: number | null }} limits */
export function bounds({ min, max }) {
  if (min !== null && max !== null) return `${number(min)} to ${number(max)}`;
  if (min !== null) return `at least ${number(min)}`;
  return max === null ? "" : `at most ${number(max)}`;
}
