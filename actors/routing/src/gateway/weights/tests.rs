use super::*;

const OURS: Backends = Backends {
    namespace: "shop",
    stable: "web",
    canary: "web-canary",
};

fn route(rules: Value) -> Value {
    json!({"metadata": {"annotations": {}}, "spec": {"rules": rules}})
}

fn rule(path: &str, backends: &[(&str, u64)]) -> Value {
    let backend =
        |(name, weight): &(&str, u64)| json!({"name": name, "port": 80, "weight": weight});
    let backends: Vec<_> = backends.iter().map(backend).collect();
    json!({"matches": [{"path": {"value": path}}], "backendRefs": backends})
}

fn split(mut route: Value, percent: u32) -> Value {
    OURS.restore(&mut route);
    OURS.split(&mut route, Weight::try_from(percent).unwrap());
    route
}

fn restored(mut route: Value) -> Value {
    OURS.restore(&mut route);
    route
}

#[test]
fn a_lone_backend_is_split_in_percent() {
    let split = split(route(json!([rule("/", &[("web", 1)])])), 20);
    let expected = rule("/", &[("web", 80), ("web-canary", 20)]);
    assert_eq!(split["spec"]["rules"], json!([expected]));
    assert_eq!(OURS.shares(&split), [20]);
}

#[test]
fn another_backend_keeps_its_share_of_the_rule() {
    let small = rule("/a", &[("web", 1), ("legacy", 3)]);
    let divisible = rule("/b", &[("web", 50), ("legacy", 50)]);
    let expected = json!([
        rule("/a", &[("web", 80), ("web-canary", 20), ("legacy", 300)]),
        rule("/b", &[("web", 40), ("web-canary", 10), ("legacy", 50)]),
    ]);
    let split = split(route(json!([small, divisible])), 20);
    assert_eq!(split["spec"]["rules"], expected);
}

#[test]
fn every_sequence_of_weights_is_undone_exactly() {
    let original = route(json!([
        {"backendRefs": [{"name": "web", "port": 80, "filters": [{"type": "Future"}]}], "later": 1},
        rule("/a", &[("legacy", 3), ("web", 7)]),
        rule("/heavy", &[("web", 999_999), ("legacy", 1)]),
        rule("/off", &[("web", 0), ("legacy", 1)]),
        rule("/other", &[("api", 1)]),
        {"filters": [{"type": "RequestRedirect"}]},
        {"backendRefs": [{"name": "web", "namespace": "elsewhere"}, {"name": "web", "kind": "Bucket"}]},
    ]));
    let mut edited = original.clone();
    for percent in (0..=100).chain([33, 1]) {
        edited = split(edited, percent);
        assert_eq!(OURS.shares(&edited), [percent; 3]);
        assert_eq!(split(edited.clone(), percent), edited);
        assert_eq!(restored(edited.clone()), original);
    }
}

#[test]
fn edits_made_during_the_release_are_kept() {
    let mut edited = split(route(json!([rule("/", &[("web", 5)])])), 20);
    edited["spec"]["rules"][0]["timeouts"] = json!({"request": "5s"});
    let rules = edited["spec"]["rules"].as_array_mut().unwrap();
    rules.insert(0, rule("/new", &[("web", 9)]));

    let mut kept = rule("/", &[("web", 5)]);
    kept["timeouts"] = json!({"request": "5s"});
    let expected = route(json!([rule("/new", &[("web", 9)]), kept]));
    assert_eq!(restored(edited), expected);
}

#[test]
fn a_backend_added_during_the_release_keeps_the_share_that_its_user_saw() {
    let mut edited = split(route(json!([rule("/", &[("web", 1)])])), 20);
    let backends = edited["spec"]["rules"][0]["backendRefs"].as_array_mut();
    (backends.unwrap()).push(json!({"name": "legacy", "port": 80, "weight": 10}));
    let expected = route(json!([rule("/", &[("web", 100), ("legacy", 10)])]));
    assert_eq!(restored(edited), expected);
}

#[test]
fn a_rule_that_its_user_applied_again_is_left_alone() {
    let mut edited = split(route(json!([rule("/", &[("web", 1)])])), 20);
    edited["spec"]["rules"] = json!([rule("/", &[("web", 2)])]);
    assert_eq!(restored(edited), route(json!([rule("/", &[("web", 2)])])));
}

#[test]
fn a_rule_that_lost_only_the_canary_gets_its_weight_back() {
    let mut edited = split(route(json!([rule("/", &[("web", 1)])])), 100);
    edited["spec"]["rules"] = json!([rule("/", &[("web", 0)])]);
    assert_eq!(restored(edited), route(json!([rule("/", &[("web", 1)])])));
}

#[test]
fn two_rollouts_on_one_route_settle_and_restore_their_own_rules() {
    let theirs = Backends {
        stable: "api",
        canary: "api-canary",
        ..OURS
    };
    let both = |route| {
        let mut route = split(route, 20);
        theirs.restore(&mut route);
        theirs.split(&mut route, Weight::try_from(30).unwrap());
        route
    };
    let apart = [rule("/", &[("web", 1)]), rule("/api", &[("api", 1)])];
    let shared = |each| rule("/both", &[("web", each), ("api", each)]);
    let settled = both(both(route(json!([apart[0], apart[1], shared(1)]))));
    assert_eq!(split(settled.clone(), 20), settled);
    assert_eq!(both(settled.clone()), settled);
    assert_eq!(
        (OURS.shares(&settled), theirs.shares(&settled)),
        (vec![20; 2], vec![30; 2])
    );

    let mut left = restored(settled);
    theirs.restore(&mut left);
    // In a rule that both split, the shares come back but not the numbers.
    assert_eq!(left, route(json!([apart[0], apart[1], shared(100)])));
}
