import { formatHostPort, type HostPort } from "../../base/address.ts";
import type { Logger } from "../../base/log.ts";
import type { Query } from "../message/query.ts";
import type { DnsMetrics } from "../metrics.ts";
import { Exchange, type ExchangeOptions } from "./exchange.ts";
import { isFailure, rcodeOf, type Reply } from "./reply.ts";
import { inPreferredOrder, Resolver } from "./resolvers.ts";

/** Distinct questions that are with the resolvers at one time. */
export const MAX_QUESTIONS_IN_FLIGHT = 1024;
/** Queries that wait for those, since equal ones share a question. */
export const MAX_WAITING_QUERIES = 4096;

/** Gets `undefined` if no resolver replied. */
export type OnReply = (reply: Reply | undefined) => void;

interface Flight {
  readonly exchange: Exchange;
  readonly waiting: OnReply[];
}

/** The resolvers, and the questions that are with them. */
export class Upstream {
  resolvers: readonly Resolver[] = [];
  private readonly options: ExchangeOptions;
  private readonly metrics: DnsMetrics;
  private readonly log: Logger;
  private readonly flights = new Map<string | Query, Flight>();
  private readonly probes = new Set<Exchange>();
  private waitingCount = 0;

  constructor(options: ExchangeOptions, metrics: DnsMetrics, log: Logger) {
    this.options = options;
    this.metrics = metrics;
    this.log = log;
  }

  /** A resolver that stays keeps its record. */
  setServers(addresses: readonly HostPort[]): void {
    this.resolvers = addresses.map((address) => {
      const known = this.resolvers.find(({ label }) => label === formatHostPort(address));
      return known ?? new Resolver(address, this.options.clock, this.log);
    });
  }

  /**
   * Queries with one `sharingKey` share one exchange, whose result goes to the first one's `onFirst` and then to each
   * `onReply`. Gives false, and calls nothing, if that would pass a limit.
   */
  ask(query: Query, sharingKey: string | undefined, onFirst: OnReply, onReply?: OnReply): boolean {
    // A client that chose TCP may have done so because UDP does not get through.
    const key = sharingKey === undefined ? query : `${sharingKey} ${query.transport}`;
    let flight = this.flights.get(key);
    if (this.waitingCount >= MAX_WAITING_QUERIES) return false;
    if (!flight && this.flights.size >= MAX_QUESTIONS_IN_FLIGHT) return false;
    if (this.resolvers.length === 0) {
      this.metrics.counts.upstreamRequests++;
      this.metrics.counts.upstreamFailures++;
      onFirst(undefined);
      onReply?.(undefined);
      return true;
    }
    flight ??= this.start(query, key, onFirst);
    if (onReply) {
      flight.waiting.push(onReply);
      this.waitingCount++;
    }
    return true;
  }

  stop(): void {
    for (const { exchange } of this.flights.values()) exchange.cancel();
    for (const probe of this.probes) probe.cancel();
  }

  private start(query: Query, key: string | Query, onFirst: OnReply): Flight {
    const { clock, parallel } = this.options;
    const startedAtMs = clock.monotonicMs();
    const resolvers = inPreferredOrder(this.resolvers);
    const waiting: OnReply[] = [];
    this.metrics.counts.upstreamRequests++;
    const exchange = new Exchange(query, resolvers, this.options, (reply) => {
      this.flights.delete(key);
      this.waitingCount -= waiting.length;
      this.metrics.observeUpstreamSeconds((clock.monotonicMs() - startedAtMs) / 1000);
      if (!reply || isFailure(reply)) this.metrics.counts.upstreamFailures++;
      this.log.debug(`forwarded ${query.name} type ${query.type}: ${reply ? `RCODE ${rcodeOf(reply)}` : "no reply"}`);
      for (const onReply of [onFirst, ...waiting]) onReply(reply);
    });
    if (!parallel && !query.personal) this.probe(query, resolvers.slice(1));
    const flight = { exchange, waiting };
    this.flights.set(key, flight);
    return flight;
  }

  /** A resolver that has lost its place gets a copy of a query now and then, which no client waits for. */
  private probe(query: Query, passedOver: readonly Resolver[]): void {
    for (const resolver of passedOver) {
      if (!resolver.claimProbe()) continue;
      const probe: Exchange = new Exchange(query, [resolver], this.options, () => this.probes.delete(probe));
      this.probes.add(probe);
    }
  }
}
