import type { Clock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";

/** Runs work with a signal that aborts at the time limit, if it is not 0, or with `outer`. */
export async function withinTime<Result>(
  clock: Clock,
  timeoutMs: number,
  outer: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const giveUp = (): void => controller.abort(new Error("the caller gave up waiting"));
  const timeOut = (): void => controller.abort(new Error(`timed out after ${formatDuration(timeoutMs)}`));
  const cancel = timeoutMs > 0 ? clock.after(timeoutMs, timeOut) : undefined;
  if (outer.aborted) giveUp();
  outer.addEventListener("abort", giveUp);
  try {
    return await work(controller.signal);
  } catch (error) {
    throw controller.signal.aborted ? controller.signal.reason : error;
  } finally {
    cancel?.();
    outer.removeEventListener("abort", giveUp);
  }
}
