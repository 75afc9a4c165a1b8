//! The arithmetic of a rolling update that stops part-way.

/// One ReplicaSet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pool {
    pub(super) size: u32,
    pub(super) ready: u32,
    pub(super) available: u32,
    pub(super) wanted: u32,
}

impl Pool {
    /// Corrects a status by the ready pods that their own watch shows. Either may be behind, so a
    /// pod is free to go only if neither counts it, and makes up for another only if both do.
    pub(super) fn with_ready_pods(self, seen: u32) -> Pool {
        Pool {
            ready: self.ready.max(seen).min(self.size),
            available: self.available.min(seen).min(self.size),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) total: u32,
    pub(super) surge: u32,
    pub(super) unavailable: u32,
}

/// Divides the old pods that are to stay. Ready ones stay first, and the first pool's before the
/// others'. That pool also makes up for any shortfall.
pub(super) fn keep_old(pools: &mut [Pool], mut count: u32) {
    for pool in pools.iter_mut() {
        pool.wanted = pool.ready.min(count);
        count -= pool.wanted;
    }
    for pool in pools.iter_mut() {
        let unready = pool.size.saturating_sub(pool.wanted).min(count);
        pool.wanted += unready;
        count -= unready;
    }
    if let Some(first) = pools.first_mut() {
        first.wanted += count;
    }
}

/// The next pool to scale, and its new size. None if there is nothing to do but wait.
pub(super) fn next(pools: &[Pool], bounds: Bounds) -> Option<(usize, u32)> {
    let sum = |of: fn(&Pool) -> u32| pools.iter().map(of).fold(0, u32::saturating_add);
    let room = (bounds.total.saturating_add(bounds.surge)).saturating_sub(sum(|pool| pool.size));
    let spare =
        sum(|pool| pool.available).saturating_sub(bounds.total.saturating_sub(bounds.unavailable));
    let grow = |pool: &Pool| {
        // Kubernetes would refill a ReplicaSet that is the only active one, so this goes first.
        let room = room.max((pool.size == 0).into());
        (pool.size < pool.wanted && room > 0).then(|| pool.wanted.min(pool.size + room))
    };
    let shrink = |pool: &Pool| {
        let size = pool.ready.saturating_sub(spare).max(pool.wanted);
        (size < pool.size).then_some(size)
    };
    let first = |change: &dyn Fn(&Pool) -> Option<u32>| {
        let mut numbered = pools.iter().enumerate();
        numbered.find_map(|(index, pool)| Some((index, change(pool)?)))
    };
    first(&grow).or_else(|| first(&shrink))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn pool(size: u32, ready: u32, wanted: u32) -> Pool {
        Pool {
            size,
            ready,
            available: ready,
            wanted,
        }
    }

    fn bounds(total: u32, surge: u32, unavailable: u32) -> Bounds {
        Bounds {
            total,
            surge,
            unavailable,
        }
    }

    #[test]
    fn every_batch_is_reached_within_the_bounds() {
        for total in 1..=7 {
            for (surge, unavailable) in [(0, 1), (1, 0), (2, 2), (total, 0), (0, total)] {
                for new in 1..=total {
                    let mut pools = [pool(0, 0, new), pool(total, total, total - new)];
                    while pools.iter().any(|pool| pool.available != pool.wanted) {
                        match next(&pools, bounds(total, surge, unavailable)) {
                            Some((index, size)) => {
                                let Pool { ready, wanted, .. } = pools[index];
                                pools[index] = pool(size, ready.min(size), wanted);
                            }
                            None => {
                                assert!(pools[0].ready < pools[0].size, "stuck at {pools:?}");
                                pools[0] = pool(pools[0].size, pools[0].ready + 1, new);
                            }
                        }
                        let [new_side, old_side] = pools;
                        assert!(new_side.size <= new);
                        assert!(new_side.size + old_side.size <= total + surge.max(1));
                        assert!(new_side.ready + old_side.ready + unavailable >= total);
                    }
                }
            }
        }
    }

    fn any_pool() -> impl Strategy<Value = Pool> {
        (0..30u32, 0..5u32, 0..30u32)
            .prop_map(|(ready, unready, wanted)| pool(ready + unready, ready, wanted))
    }

    proptest! {
        #[test]
        fn from_any_state_a_move_is_towards_the_batch_and_within_the_bounds(
            pools in vec(any_pool(), 1..4), total in 0..60u32, surge in 0..9u32, unavailable in 0..9u32,
        ) {
            let sum = |of: fn(&Pool) -> u32| pools.iter().map(of).sum::<u32>();
            if let Some((index, size)) = next(&pools, bounds(total, surge, unavailable)) {
                let moved = pools[index];
                prop_assert!(size.abs_diff(moved.wanted) < moved.size.abs_diff(moved.wanted));
                let is_first_pod = (moved.size, size) == (0, 1);
                let pods = sum(|pool| pool.size) - moved.size + size;
                prop_assert!(size < moved.size || is_first_pod || pods <= total + surge);
                let lost = moved.ready.saturating_sub(size);
                prop_assert!(lost == 0 || sum(|pool| pool.ready) - lost + unavailable >= total);
            }
        }

        #[test]
        fn exactly_the_old_pods_asked_for_stay_and_ready_ones_first(
            mut pools in vec(any_pool(), 1..4), count in 0..100u32,
        ) {
            keep_old(&mut pools, count);
            let sum = |of: fn(&Pool) -> u32| pools.iter().map(of).sum::<u32>();
            prop_assert_eq!(sum(|pool| pool.wanted), count);
            prop_assert_eq!(sum(|pool| pool.wanted.min(pool.ready)), sum(|pool| pool.ready).min(count));
        }
    }

    #[test]
    fn new_pods_that_never_get_ready_cost_no_old_one() {
        assert_eq!(next(&[pool(1, 0, 3), pool(5, 5, 2)], bounds(5, 1, 0)), None);
    }

    #[test]
    fn whichever_watch_is_behind_no_ready_pod_is_taken_for_an_unready_one() {
        for (reported, seen) in [(5, 2), (2, 5)] {
            let old = pool(5, reported, 2).with_ready_pods(seen);
            assert_eq!(next(&[pool(1, 1, 3), old], bounds(5, 0, 1)), None);
        }
    }

    #[test]
    fn unready_old_pods_go_first_and_need_no_allowance() {
        let mut old = [pool(4, 4, 0), pool(2, 0, 0)];
        keep_old(&mut old, 5);
        assert_eq!(old.map(|pool| pool.wanted), [4, 1]);
        assert_eq!(next(&old, bounds(5, 1, 0)), Some((1, 1)));
    }

    #[test]
    fn the_stable_pool_makes_up_for_a_larger_workload() {
        let mut old = [pool(2, 2, 0), pool(1, 1, 0)];
        keep_old(&mut old, 8);
        assert_eq!(old.map(|pool| pool.wanted), [7, 1]);
    }
}
