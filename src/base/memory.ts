// V8's defaults suit a server that has its machine to itself, and would have every Pod hold three times what the agent
// needs. They are changed here rather than on the command line, so that it works however the command is started.
import { PerformanceObserver } from "node:perf_hooks";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { Cancel, Clock } from "./clock.ts";
import { describeError } from "./errors.ts";
import type { Logger } from "./log.ts";
import { Optimizer } from "./optimizer.ts";
import type { Service } from "./scope.ts";

/** V8 reads each of these as it goes. Others, such as those for concurrent collection, crash it if they change now. */
const V8_FLAGS = [
  // The young generation stays at 2 MiB rather than growing to 32, and at that size one thread collects it soonest.
  "--semi-space-growth-factor=1",
  "--no-parallel-scavenge",
];

/** V8 pays little heed to buffers, and would let tens of megabytes of dead ones pile up. */
const SWEEP_AFTER_BYTES = 256 * 1024;
/** By then the message has gone on to Envoy, and its copies are dead. */
const SWEEP_DELAY_MS = 50;

/** Unoptimized, reading a message of this size would hold up DNS for tens of milliseconds. */
const HEAVY_MESSAGE_BYTES = 2 * 2 ** 20;

/** Longer than the wait for a checkpoint, so that one shrinking serves a push and its saving. */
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

function youngCollector(): () => void {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc") as (options: { type: "minor" }) => void;
  return () => collect({ type: "minor" });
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

/** Keeps the process small: frees a push's buffers as soon as it has passed, and shrinks the heap once it is quiet. */
export class MemoryKeeper implements Service {
  private readonly clock: Clock;
  private readonly log: Logger;
  private readonly compress: () => Promise<void>;
  private readonly optimizer = new Optimizer();
  /** Any work of note causes a collection, so an idle agent needs no timer. */
  private readonly observer = new PerformanceObserver(() => this.noteWork());
  private collectYoung: (() => void) | undefined;
  private unsweptBytes = 0;
  private shrunkBytes = bytesHeld();
  private restedAtMs: number;
  private busySinceMs: number | undefined;
  private shrinking = false;
  private cancelSweep: Cancel | undefined;
  private cancelShrink: Cancel | undefined;

  /** `compress` lets go of whatever can be kept in a smaller form. */
  constructor(compress: () => Promise<void>, clock: Clock, log: Logger) {
    this.compress = compress;
    this.clock = clock;
    this.log = log;
    this.restedAtMs = clock.monotonicMs() + REST_MS;
    for (const flag of V8_FLAGS) setFlagsFromString(flag);
    this.observer.observe({ entryTypes: ["gc"] });
    this.awaitQuiet();
  }

  /** A start leaves much behind, and shrinking in the middle of it would only slow it. */
  noteReady(): void {
    this.optimizer.allow();
    this.shrunkBytes = 0;
    this.restedAtMs = -Infinity;
    this.awaitQuiet();
  }

  /** Buffers of this size will soon be garbage. */
  notePassing(bytes: number): void {
    if (bytes > HEAVY_MESSAGE_BYTES) this.optimizer.expectLoad();
    this.unsweptBytes += bytes;
    if (this.unsweptBytes < SWEEP_AFTER_BYTES) return;
    this.cancelSweep ??= this.clock.after(SWEEP_DELAY_MS, () => {
      this.cancelSweep = undefined;
      this.unsweptBytes = 0;
      (this.collectYoung ??= youngCollector())();
    });
  }

  /** Work is coming in faster than it is done, so speed now counts for more than size. */
  noteBacklog(): void {
    this.optimizer.expectLoad();
  }

  stop(): Promise<void> {
    this.observer.disconnect();
    this.cancelSweep?.();
    this.cancelShrink?.();
    return Promise.resolve();
  }

  private noteWork(): void {
    this.optimizer.review();
    this.awaitQuiet();
  }

  private awaitQuiet(): void {
    const nowMs = this.clock.monotonicMs();
    this.busySinceMs ??= nowMs;
    if (nowMs - this.busySinceMs <= LONGEST_WAIT_FOR_QUIET_MS) this.considerAfter(QUIET_MS);
  }

  private considerAfter(delayMs: number): void {
    this.cancelShrink?.();
    this.cancelShrink = this.clock.after(delayMs, () => {
      this.busySinceMs = undefined;
      this.optimizer.allow();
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
