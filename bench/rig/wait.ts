import { setTimeout as pause } from "node:timers/promises";

/** Far beyond anything that we measure, so that reaching it means that something is broken. */
export const PATIENCE_MS = 180_000;

/** Polls until the check holds. An error from the check ends the wait. */
export async function until(what: string, everyMs: number, check: () => Promise<boolean>): Promise<void> {
  const deadlineMs = performance.now() + PATIENCE_MS;
  while (!(await check())) {
    if (performance.now() > deadlineMs) throw new Error(`gave up waiting for ${what}`);
    await pause(everyMs);
  }
}

/** How long the work took, in milliseconds. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
