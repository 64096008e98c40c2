import { formatHostPort, type HostPort } from "../../base/address.ts";
import type { Clock } from "../../base/clock.ts";
import type { Logger } from "../../base/log.ts";

/** One lost packet or one bad name moves a resolver down the order. It takes this many in a row to call it down. */
const FAILURES_WHEN_DOWN = 3;
const PROBE_INTERVAL_MS = 5000;
const WARNING_INTERVAL_MS = 60_000;

/** One nameserver, and how it has been doing. */
export class Resolver {
  readonly address: HostPort;
  readonly label: string;
  failuresInARow = 0;
  /**
   * Counts its answers and silences. A wait says something new only if neither came meanwhile: after an answer the
   * resolver is only slow on that name, and queries that waited side by side all heard the same silence.
   */
  observations = 0;
  private lastWasSilence = false;
  private readonly clock: Clock;
  private readonly log: Logger;
  private nextProbeAtMs = -Infinity;
  private nextWarningAtMs = -Infinity;
  private warned = false;

  constructor(address: HostPort, clock: Clock, log: Logger) {
    this.address = address;
    this.label = formatHostPort(address);
    this.clock = clock;
    this.log = log;
  }

  get healthy(): boolean {
    return this.failuresInARow < FAILURES_WHEN_DOWN;
  }

  /** It is down in the way that costs time: it does not even say no. */
  get silent(): boolean {
    return !this.healthy && this.lastWasSilence;
  }

  noteAnswer(): void {
    if (this.warned) this.log.info(`resolver ${this.label} answers again`);
    this.warned = false;
    this.failuresInARow = 0;
    this.observations++;
  }

  noteSilence(waitedMs: number): void {
    this.noteFailure(`no reply within ${waitedMs}ms`);
    this.lastWasSilence = true;
    this.observations++;
  }

  noteFailure(reason: string): void {
    this.lastWasSilence = false;
    this.failuresInARow = Math.min(this.failuresInARow + 1, FAILURES_WHEN_DOWN);
    if (this.healthy || this.warned || this.clock.monotonicMs() < this.nextWarningAtMs) return;
    this.warned = true;
    this.nextWarningAtMs = this.clock.monotonicMs() + WARNING_INTERVAL_MS;
    this.log.warn(`resolver ${this.label} failed ${FAILURES_WHEN_DOWN} queries in a row, the last with: ${reason}`);
  }

  /** Whether it is time to find out if it has recovered. Says yes once in each interval. */
  claimProbe(): boolean {
    if (this.failuresInARow === 0 || this.clock.monotonicMs() < this.nextProbeAtMs) return false;
    this.nextProbeAtMs = this.clock.monotonicMs() + PROBE_INTERVAL_MS;
    return true;
  }
}

/** Those that answer come first, and otherwise the order is that of `resolv.conf`. */
export function inPreferredOrder(resolvers: readonly Resolver[]): Resolver[] {
  const rank = ({ failuresInARow, silent }: Resolver): number => failuresInARow + Number(silent);
  return resolvers.toSorted((first, second) => rank(first) - rank(second));
}
