import type { StoredResource } from "../../../snapshot/snapshot.ts";
import type { OnDemandStatus } from "../../../wire/agent-status.ts";
import { asBuffer } from "../../../wire/codec.ts";
import { CDS, EDS, LDS, RDS, SDS, shortTypeName, WDS } from "../../../wire/type-urls.ts";
import type { Request, Response } from "../../core/messages.ts";
import type { StreamEvent } from "../../stage.ts";
import { Needs } from "../bytes/needs.ts";
import { Clusters } from "./clusters.ts";
import { Demands } from "./demands.ts";
import { Direct } from "./direct.ts";
import type { Effect } from "./effects.ts";
import { Endpoints } from "./endpoints.ts";
import { Exchange } from "./exchange.ts";
import { Routing } from "./routing.ts";

export type Event =
  | StreamEvent
  /** From Envoy, on a stream over which it asks for clusters. */
  | { readonly kind: "demand"; readonly streamId: number; readonly request: Request }
  | { readonly kind: "demandsEnded"; readonly streamId: number };

export interface MachineOptions {
  /** The clusters that an earlier Envoy used, which this one gets from the start. */
  readonly inUse: Iterable<string>;
  /** All that Envoy was started with, as text. */
  readonly bootstrap: Buffer;
}

export interface UnloadedCluster {
  readonly name: string;
  readonly cluster: StoredResource;
  readonly endpoints: StoredResource | undefined;
}

/**
 * Gives one Envoy process the clusters that it uses, and shows its session an Envoy that has them all. It does no
 * I/O: events go in, and effects come out. See docs/on-demand-clusters.md.
 */
export class Machine {
  private effects: Effect[] = [];
  private nowMs = 0;
  private readonly exchange: Exchange;
  private readonly endpoints: Endpoints;
  private readonly clusters: Clusters;
  private readonly routing: Routing;
  private readonly demands: Demands;
  /** Responses that must not reach Envoy before the clusters that they need are ready. */
  private heldBack: (() => void)[] = [];
  private isConnected = false;
  private hasListeners = false;
  /** Those that Envoy has accepted, and could have done without at its start. */
  private readonly used: Set<string>;

  constructor({ inUse, bootstrap }: MachineOptions) {
    const emit = (effect: Effect): void => void this.effects.push(effect);
    const exchange = (this.exchange = new Exchange(emit));
    const endpoints = (this.endpoints = new Endpoints(exchange, emit));
    const isInTransit = (name: string): boolean => this.demands.isInTransit(name);
    const onSettled = (names: readonly string[]): void => this.review(names);
    const direct = new Direct();
    const afterLoading = (send: () => void): void => void this.heldBack.push(send);
    const clusters = new Clusters({ exchange, endpoints, direct, emit, isInTransit, onSettled }, inUse);
    const routing = new Routing({ exchange, clusters, direct, emit, afterLoading });
    this.clusters = clusters;
    this.routing = routing;
    this.demands = new Demands({ exchange, clusters, routing, emit, afterLoading, nowMs: () => this.nowMs });
    this.used = new Set(inUse);
    this.meetNeedsOf([bootstrap], "the bootstrap");
  }

  handle(event: Event, nowMs: number): Effect[] {
    this.nowMs = nowMs;
    this.apply(event);
    if (this.heldBack.length > 0 && !this.isLoading()) for (const send of this.heldBack.splice(0)) send();
    const { effects } = this;
    this.effects = [];
    return effects;
  }

  /** What a new Envoy should have from its start. A cluster that no longer exists is left out. */
  inUse(): string[] {
    const { all } = this.clusters.catalogue;
    return [...this.used].filter((name) => all.size === 0 || all.has(name));
  }

  status(): Pick<OnDemandStatus, "reason" | "known" | "loaded" | "rejected"> {
    const { catalogue, given, rejected, reasonForAll } = this.clusters;
    const loaded = [...given].filter((name) => catalogue.all.has(name) && this.clusters.isLoaded(name)).length;
    const rejections = [
      ...[...rejected].map(([cluster, { message }]) => ({ cluster, message })),
      ...[...this.endpoints.rejected].map(([cluster, message]) => ({ cluster, message })),
    ];
    return { reason: reasonForAll, known: catalogue.all.size, loaded, rejected: rejections };
  }

  /** Of the known clusters from one position to another, in order of name, those that Envoy lacks. */
  unloaded(from: number, to: number): UnloadedCluster[] {
    const { catalogue } = this.clusters;
    const names = [...catalogue.all.keys()].sort().slice(from, to);
    return names.flatMap((name) => {
      const known = catalogue.all.get(name);
      if (!known || this.clusters.isLoaded(name)) return [];
      return { name, cluster: known.resource, endpoints: this.endpoints.find(known.endpoints ?? name) };
    });
  }

  private apply(event: Event): void {
    switch (event.kind) {
      case "request":
        return this.request(event.request);
      case "response":
        return this.response(event.response, event.nonce);
      case "disconnected":
        return void (this.isConnected = false);
      case "demand":
        return this.demands.request(event.streamId, event.request);
      case "demandsEnded":
        return this.demands.end(event.streamId);
    }
  }

  private request(request: Request): void {
    const { typeUrl } = request;
    const isFirst = !this.isConnected;
    this.isConnected = true;
    // What was sent while there was no stream is lost.
    if (isFirst) this.beginStream();
    if (typeUrl === CDS) this.clusters.request(request);
    else if (typeUrl === EDS) this.endpoints.request(request);
    else if (typeUrl === LDS || typeUrl === RDS) this.routing.request(request);
    else this.effects.push({ kind: "request", request });
    this.hasListeners ||= typeUrl === LDS && Boolean(request.nonce);
    this.exchange.takeAck(request);
    if (isFirst) this.clusters.resume();
  }

  private response(response: Response, nonce: string): void {
    const { typeUrl, bytes, resources } = response;
    const forward = (): void => void this.effects.push({ kind: "respond", response, nonce });
    if (typeUrl === CDS) return this.takeClusters(response, nonce);
    if (typeUrl === EDS) return this.endpoints.response(response, nonce);
    if (typeUrl === LDS || typeUrl === RDS) return this.routing.response(response, nonce);
    if (typeUrl === SDS || typeUrl === WDS) return forward();
    const bodies = bytes ? [bytes] : [...resources.values()].map(({ body }) => asBuffer(body));
    this.meetNeedsOf(bodies, `a resource of ${shortTypeName(typeUrl)}`);
    this.heldBack.push(forward);
  }

  private takeClusters(response: Response, nonce: string): void {
    const { all } = this.clusters.catalogue;
    const known = response.removed.filter((name) => all.has(name));
    this.clusters.response(response, nonce);
    this.demands.refuse(known.filter((name) => !all.has(name)));
  }

  private meetNeedsOf(bodies: readonly Buffer[], owner: string): void {
    const needs = new Needs();
    for (const body of bodies) needs.findAll(body, owner);
    this.clusters.meet(needs);
  }

  /**
   * Envoy ACKs a cluster once that is ready. A new policy must not wait on anything slow, so a
   * serving Envoy is not waited for while a pushed cluster may be warming, nor for endpoints that have yet to come.
   */
  private isLoading(): boolean {
    const { loading, unackedPushes, catalogue } = this.clusters;
    if (!this.hasListeners) return loading.size > 0;
    const isQuick = (name: string): boolean => {
      const known = catalogue.all.get(name);
      return Boolean(known?.canWait && this.endpoints.find(known.endpoints ?? name));
    };
    return loading.size > 0 && unackedPushes === 0 && [...loading].every(isQuick);
  }

  private review(names: readonly string[]): void {
    const { catalogue, rejected, reasonForAll } = this.clusters;
    this.demands.review(names);
    for (const name of names) {
      const isUsed = !rejected.has(name) && Boolean(catalogue.all.get(name)?.canWait);
      if (isUsed === this.used.has(name) || (isUsed && reasonForAll !== undefined)) continue;
      if (isUsed) this.used.add(name);
      else this.used.delete(name);
      this.effects.push({ kind: "inUseChanged" });
    }
  }

  private beginStream(): void {
    this.heldBack = [];
    for (const part of [this.exchange, this.endpoints, this.clusters, this.routing]) part.beginStream();
  }
}
