import { sleep, systemClock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { AgentError, describeError } from "../base/errors.ts";

const PATIENCE_MS = 60_000;
const POLL_MS = 50;

/** Tries until the attempt stops throwing, and gives its result. */
export async function waitFor<Result>(
  what: string,
  attempt: () => Promise<Result>,
  signal: AbortSignal,
): Promise<Result> {
  const deadlineMs = systemClock.monotonicMs() + PATIENCE_MS;
  for (;;) {
    signal.throwIfAborted();
    try {
      return await attempt();
    } catch (cause) {
      if (systemClock.monotonicMs() < deadlineMs) await sleep(systemClock, POLL_MS, signal);
      else
        throw new AgentError(
          "DEMO_FAILED",
          `waited ${formatDuration(PATIENCE_MS)} for ${what}: ${describeError(cause)}`,
        );
    }
  }
}
