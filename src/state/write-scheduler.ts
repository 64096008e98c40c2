import type { Cancel, Clock } from "../base/clock.ts";

/** Runs one write at a time, and folds the requests that come meanwhile into the next. */
export class WriteScheduler {
  private readonly clock: Clock;
  private readonly write: () => Promise<void>;
  private timer: { readonly dueMs: number; readonly cancel: Cancel } | undefined;
  private last: Promise<void> = Promise.resolve();
  private isQueued = false;
  private isStopped = false;

  /** `write` must not reject. */
  constructor(clock: Clock, write: () => Promise<void>) {
    this.clock = clock;
    this.write = write;
  }

  /** Asks for a write that starts no later than this. */
  within(delayMs: number): void {
    if (delayMs <= 0) return void this.now();
    const dueMs = this.clock.monotonicMs() + delayMs;
    if (this.isStopped || this.isQueued || (this.timer && this.timer.dueMs <= dueMs)) return;
    this.timer?.cancel();
    this.timer = { dueMs, cancel: this.clock.after(delayMs, () => void this.now()) };
  }

  /** Resolves when a write that began after this call has ended. */
  now(): Promise<void> {
    this.timer?.cancel();
    this.timer = undefined;
    if (this.isQueued || this.isStopped) return this.last;
    this.isQueued = true;
    this.last = this.last.then(() => {
      this.isQueued = false;
      return this.write();
    });
    return this.last;
  }

  /** Does what was asked for without further delay. */
  flush(): Promise<void> {
    return this.timer ? this.now() : this.last;
  }

  async stop(): Promise<void> {
    const flushed = this.flush();
    this.isStopped = true;
    await flushed;
  }
}
