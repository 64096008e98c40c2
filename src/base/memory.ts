// Gives memory back once the agent is idle. The fixed settings that keep it small meanwhile are in `launcher.sh`.
import type { PerformanceObserver } from "node:perf_hooks";
import type { Cancel, Clock } from "./clock.ts";
import { describeError } from "./errors.ts";
import type { Logger } from "./log.ts";
import type { Service } from "./scope.ts";

/** Longer than the wait for a checkpoint, so that one collection covers a push and its checkpoint. */
const QUIET_MS = 700;
const LONGEST_WAIT_FOR_QUIET_MS = 10_000;
/** Shrinking costs tens of milliseconds, so it is done for a small gain no more often than this. */
const REST_MS = 30_000;
const SMALL_GAIN_BYTES = 2 * 2 ** 20;
const LARGE_GAIN_BYTES = 10 * 2 ** 20;

function bytesHeld(): number {
  // `arrayBuffers` would leave out large gRPC messages, which do not come from malloc.
  const { heapTotal, external } = process.memoryUsage();
  return heapTotal + external;
}

/** Unlike `gc()`, this also compacts the heap and returns its free pages. The session is in-process: no port opens. */
async function collectAndReturnPages(): Promise<void> {
  const session = new (await import("node:inspector/promises")).Session();
  session.connect();
  try {
    await session.post("HeapProfiler.collectGarbage");
  } finally {
    // The answer comes from within the session, which must outlive that call.
    setImmediate(() => session.disconnect());
  }
}

/** The module is loaded only now, so that a start does not wait for it. */
function observeCollections(listener: () => void): PerformanceObserver {
  const observer = new (process.getBuiltinModule("node:perf_hooks").PerformanceObserver)(listener);
  observer.observe({ entryTypes: ["gc"] });
  return observer;
}

/** After a burst of work, waits for a quiet moment and collects once, if enough has piled up to be worth the pause. */
export class MemoryKeeper implements Service {
  private readonly clock: Clock;
  private readonly log: Logger;
  private readonly compress: () => Promise<void>;
  /** Any significant work causes a collection, so an idle agent needs no timer. */
  private observer: PerformanceObserver | undefined;
  private shrunkBytes = bytesHeld();
  private restedAtMs: number;
  private busySinceMs: number | undefined;
  private shrinking = false;
  private stopped = false;
  private cancelShrink: Cancel | undefined;

  /** `compress` lets go of whatever can be kept in a smaller form. */
  constructor(compress: () => Promise<void>, clock: Clock, log: Logger) {
    this.compress = compress;
    this.clock = clock;
    this.log = log;
    this.restedAtMs = clock.monotonicMs() + REST_MS;
    this.noteWork();
  }

  /** A start leaves much behind, and shrinking in the middle of it would only slow it. */
  noteReady(): void {
    this.shrunkBytes = 0;
    this.restedAtMs = -Infinity;
    this.noteWork();
  }

  stop(): Promise<void> {
    this.stopped = true;
    this.observer?.disconnect();
    this.cancelShrink?.();
    return Promise.resolve();
  }

  /** Call it for work that fills buffers, which cause no collection of their own. */
  noteWork(): void {
    if (this.stopped) return;
    const nowMs = this.clock.monotonicMs();
    this.busySinceMs ??= nowMs;
    if (nowMs - this.busySinceMs <= LONGEST_WAIT_FOR_QUIET_MS) this.considerAfter(QUIET_MS);
  }

  private considerAfter(delayMs: number): void {
    this.cancelShrink?.();
    this.cancelShrink = this.clock.after(delayMs, () => {
      this.busySinceMs = undefined;
      this.observer ??= observeCollections(() => this.noteWork());
      if (!this.shrinking) this.considerShrinking();
    });
  }

  private considerShrinking(): void {
    const gainBytes = bytesHeld() - this.shrunkBytes;
    if (gainBytes < SMALL_GAIN_BYTES) return;
    // The cost follows the size of the heap, so what counts as large does too.
    const isLarge = gainBytes > Math.max(LARGE_GAIN_BYTES, this.shrunkBytes);
    const restLeftMs = this.restedAtMs - this.clock.monotonicMs();
    if (isLarge || restLeftMs <= 0) void this.shrink();
    else this.considerAfter(restLeftMs);
  }

  private async shrink(): Promise<void> {
    this.shrinking = true;
    try {
      await this.compress();
      await collectAndReturnPages();
    } catch (error) {
      // A Node built without its inspector only holds more memory.
      this.log.debug(`cannot return memory: ${describeError(error)}`);
    }
    this.shrunkBytes = bytesHeld();
    this.restedAtMs = this.clock.monotonicMs() + REST_MS;
    this.shrinking = false;
  }
}
