import type { Failure } from "../../wire/failure.ts";

const FIRST_DELAY_MS = 250;
/** Dialling a control plane that cannot be reached costs it nothing, so a change follows soon on its return. */
const LONGEST_UNREACHABLE_MS = 4000;
const LONGEST_REFUSED_MS = 30_000;
const LEAST_OVERLOADED_MS = 1000;
/** Spreads out the agents of a control plane that closes all its streams at once. */
const AFTER_HEALTHY_MS = 1000;

function ceilingMs(attempts: number, longestMs: number): number {
  return Math.min(longestMs, FIRST_DELAY_MS * 2 ** attempts);
}

/** Full-jitter delays between rounds of dialling. */
export class Backoff {
  private failures = 0;
  /** Counted apart, so that one "not ready" at the end of a long outage does not cost half a minute. */
  private refusals = 0;
  private readonly random: () => number;

  constructor(random: () => number) {
    this.random = random;
  }

  afterHealthyStreamMs(): number {
    this.failures = this.refusals = 0;
    return this.random() * AFTER_HEALTHY_MS;
  }

  afterFailedRoundMs(failures: readonly Failure[]): number {
    const unreachableMs = ceilingMs(this.failures++, LONGEST_UNREACHABLE_MS);
    const refusedMs = failures.some(({ refusal }) => refusal) ? ceilingMs(this.refusals++, LONGEST_REFUSED_MS) : 0;
    const leastMs = failures.some(({ cause }) => cause === "overloaded") ? LEAST_OVERLOADED_MS : 0;
    const mostMs = Math.min(LONGEST_REFUSED_MS, leastMs + Math.max(unreachableMs, refusedMs));
    return leastMs + this.random() * (mostMs - leastMs);
  }
}
