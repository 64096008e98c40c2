import { performance } from "node:perf_hooks";
import { setFlagsFromString } from "node:v8";

const LASTING_FLAGS = [
  // A second compiler, which Node 24 runs on merely warm code. It would keep 3 MiB for no gain that can be measured.
  "--no-maglev",
  // Only tiny functions are inlined. That halves the memory that compiling takes, and DNS is as fast.
  "--max-inlined-bytecode-size-cumulative=0",
  "--max-inlined-bytecode-size-absolute=300",
];

/** Longer than a push or a reconnect keeps the agent busy in a mesh of a thousand services. */
const LEAST_WINDOW_MS = 500;
const BUSY_SHARE = 0.75;

/** How long the event loop has worked and waited, in all. */
type ReadLoop = () => { readonly active: number; readonly idle: number };

/**
 * Lets V8's optimizing compiler run only while the agent is flat out. Its threads keep several megabytes for good,
 * which buys nothing at the pace of most Pods. What it has already compiled stays in use.
 */
export class Optimizer {
  private isOn = false;
  private readonly readLoop: ReadLoop;
  /** Absent until it is allowed. */
  private lastReading: ReturnType<ReadLoop> | undefined;

  constructor(readLoop: ReadLoop = () => performance.eventLoopUtilization()) {
    this.readLoop = readLoop;
    for (const flag of ["--no-opt", ...LASTING_FLAGS]) setFlagsFromString(flag);
  }

  /** Call it once the start is over, since what is hot until then hardly runs again. */
  allow(): void {
    this.lastReading ??= this.readLoop();
  }

  /** Call it often while there is work. */
  review(): void {
    if (!this.lastReading) return;
    const reading = this.readLoop();
    const activeMs = reading.active - this.lastReading.active;
    const windowMs = activeMs + reading.idle - this.lastReading.idle;
    if (windowMs < LEAST_WINDOW_MS) return;
    this.lastReading = reading;
    this.set(activeMs > BUSY_SHARE * windowMs);
  }

  /** Call it before work that will hold up the event loop, of which a review would learn too late. */
  expectLoad(): void {
    if (!this.lastReading) return;
    this.lastReading = this.readLoop();
    this.set(true);
  }

  private set(isBusy: boolean): void {
    if (isBusy !== this.isOn) setFlagsFromString(isBusy ? "--opt" : "--no-opt");
    this.isOn = isBusy;
  }
}
