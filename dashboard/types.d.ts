// What `tranche dashboard` sends. Times are RFC 3339, and any string may be a user's text.

/** In order of need for attention. */
type Standing =
  | "Failed"
  | "Blocked"
  | "AwaitingApproval"
  | "Doubtful"
  | "Paused"
  | "Progressing"
  | "Released"
  | "Idle";
type Outcome =
  | "Promoted"
  | "RolledBack"
  | "Aborted"
  | "Failed"
  | "PromotionFailed"
  | "Superseded"
  | "HandedBack"
  | "Abandoned";
type Verdict = "Pass" | "Fail" | "NoData" | "ProviderDown";
type Verb = "approve" | "abort" | "retry";

interface Step {
  /** "20%" or "3". */
  replicas: string;
  /** Percent of traffic. Null lets it follow the pods. */
  weight: number | null;
  /** It routes matching requests, beside its weight. */
  matches?: true;
  /** Percent of requests copied. */
  mirror?: number;
  /** The TrafficRouting that decides its traffic. */
  sharedRouting?: string;
  /** Null waits for approval, and 0 does not wait. */
  pauseSeconds: number | null;
}

interface Summary {
  kind: "Rollout" | "Canary";
  namespace: string;
  name: string;
  workload: string;
  phase: string;
  standing: Standing;
  message: string;
  release: number | null;
  revision: string | null;
  succeeded: boolean | null;
  outcome: Outcome | null;
  /** From 1, and 0 before the first. It stays on the last step reached after a release ends. */
  step: number | null;
  steps: Step[];
  /** Percent of traffic that the routes send to the new version. */
  weight: number;
  /** Pods count only while a release is in its steps. Otherwise these four are 0 and null. */
  newPods: number;
  readyNewPods: number;
  stablePods: number | null;
  readyStablePods: number | null;
  failedChecks: number;
  pausedUntil: string | null;
  changedAt: string | null;
}

interface Reading {
  name: string;
  verdict: Verdict;
  /** Null for hooks. */
  value: number | null;
  min: number | null;
  max: number | null;
  detail: string | null;
  query: string | null;
}

interface Change {
  field: string;
  how: "Added" | "Removed" | "Changed";
  /** Only images have values. */
  from?: string;
  to?: string;
}

interface Release {
  number: number;
  revision: string;
  images: string[];
  by: string | null;
  startedAt: string;
  endedAt: string | null;
  /** Set once the ending is decided, which may be before it is over. */
  outcome: Outcome | null;
  reason: string | null;
  changes: Change[];
  annotations: Record<string, string>;
}

interface Why {
  standing: Standing;
  headline: string;
  cause: string | null;
  /** The cluster's status message. */
  now: string | null;
  checks: Reading[];
  next: { command: string; does: string }[];
  verbs: string[];
}

/** An event, and from `standing` on, the state after it. */
interface Frame {
  seq: number;
  time: string;
  type: string;
  actor: string;
  text: string;
  /** Null for minor events. */
  severity: "Routine" | "Info" | "Warning" | "Error" | null;
  /** The gate that it overrode. */
  bypass: string | null;
  /** Measured by this event. */
  readings: Reading[];
  standing: Standing;
  message: string;
  step: number;
  outcome: Outcome | null;
  weight: number;
  /** The release's revision has become the stable one. */
  isStable: boolean;
  /** New pods run beside all the old ones. */
  oldPodsStay: boolean;
  readyNewPods: number | null;
  /** The workload's size. */
  replicas: number | null;
  pausedUntil: string | null;
}

/** What a command applies to. The daemon refuses it if the release has moved on. */
interface Target {
  uid: string;
  release: number | null;
  revision: string | null;
  step: number | null;
  /** The one that an approval would open. */
  gate: string | null;
}

interface View {
  /** Null if the object is deleted or unreadable. */
  summary: Summary | null;
  target: Target | null;
  trouble: string | null;
  why: Why | null;
  /** Oldest first. */
  releases: Release[];
  /** The one shown, which `why`, `steps` and `frames` describe. */
  release: Release | null;
  steps: Step[];
  /**
   * Oldest first. Before any release, the object's set-up events. The newest release's go on past
   * its end, with notable events.
   */
  frames: Frame[];
}

interface Hello {
  user: string | null;
  cluster: string;
  /** Null for all namespaces. */
  namespace: string | null;
}

interface FleetUpdate {
  reset: boolean;
  changed: Summary[];
  removed: string[];
  trouble: string | null;
}

type Line =
  | ({ type: "hello" } & Hello)
  | ({ type: "fleet" } & FleetUpdate)
  | ({ type: "view" } & View)
  | { type: "ping" };

// The browser's own types.

interface FleetRoute {
  page: "fleet";
  q: string;
  standing: string;
  namespace: string;
}

interface ReleaseRoute {
  page: "release";
  namespace: string;
  kind: string;
  name: string;
  /** Null follows the newest. */
  release: number | null;
  /** The `seq` of the frame to replay. Null is live. */
  at: number | null;
}

type Route = FleetRoute | ReleaseRoute;

interface Page {
  element: HTMLElement;
  /** Shows another route, or returns false if that takes another page. */
  accept(route: Route): boolean;
  close(): void;
}

/** Opens a stream, and returns the function that closes it. */
type Follow = (path: string, onLine: (line: Line) => void) => () => void;

/** What reaches the new version. */
interface Traffic {
  /** Set by the routes, estimated from the ready pods, or all of it as the stable version. */
  basis: "routes" | "pods" | "stable";
  /** Null if there is no count of pods to estimate it from. */
  percent: number | null;
  matches?: true;
  mirror?: number;
  sharedRouting?: string;
}

/** A release's state at one time, whether live or replayed. */
interface Moment {
  standing: Standing;
  message: string;
  step: number;
  outcome: Outcome | null;
  traffic: Traffic;
  pausedUntil: string | null;
  /** Null is now. */
  time: string | null;
  pods: { version: "new" | "stable"; ready: number; total: number }[];
  checks: Reading[];
}
