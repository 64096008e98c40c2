import { Server, type ServerDuplexStream } from "@grpc/grpc-js";
import type { OperatorControls, XdsStatus } from "../wire/agent-status.ts";
import type { Runtime } from "../base/runtime.ts";
import type { Service } from "../base/scope.ts";
import type { XdsConfig } from "../config/areas/xds.ts";
import { ADS_PATHS, type Variant } from "../wire/discovery.ts";
import { addMethod, serveOn } from "../wire/grpc-server.ts";
import { AgentResources } from "./agent-resources.ts";
import { Clients } from "./clients.ts";
import { createControls } from "./controls.ts";
import { OutageLog } from "./core/upstream/outage.ts";
import { Dialler } from "./dialler.ts";
import { DownstreamCall } from "./downstream-call.ts";
import type { DriverContext } from "./driver.ts";
import { JwksWatch } from "./jwks-watch.ts";
import type { XdsLinks } from "./links.ts";
import { declareXdsMetrics } from "./metrics.ts";
import { DEMANDS_PATH } from "./on-demand/index.ts";
import { ProbingStage } from "./probing/index.ts";
import type { Stage } from "./stage.ts";
import { UnknownTypes } from "./unknown-types.ts";

export { startOnDemand } from "./on-demand/index.ts";
export type { XdsLinks };

export interface XdsProxy extends Service, OperatorControls {
  status(): XdsStatus;
  /** For the WorkloadEntry. It is repeated on each new stream. */
  reportHealth(failure: string | undefined): void;
  /** The agent has started an Envoy, which therefore holds nothing. Call it before that Envoy can be heard. */
  envoyStarted(): void;
  envoyExited(): void;
  /** A client is about to connect, so its stream to the control plane can be opened now. */
  dialEarly(variant: Variant): void;
}

/** Serves ADS on the XDS socket. Stop it before the store, since it saves what policy is still unsaved. */
export function startXdsProxy(config: XdsConfig, links: XdsLinks, runtime: Runtime): XdsProxy {
  const log = runtime.logging("xdsproxy");
  const stopping = new AbortController();
  const context: DriverContext = {
    config,
    links,
    runtime,
    log,
    clock: runtime.clock,
    dialler: new Dialler(config, links.credentials, runtime.clock),
    stopping: stopping.signal,
    metrics: declareXdsMetrics(runtime.metrics, () => clients.status()),
    agentResources: new AgentResources(links, config.wantsTrustBundle, log),
    unknownTypes: new UnknownTypes(log),
    outageLog: new OutageLog(),
  };
  // Nearest to Envoy first.
  const stages: Stage[] = links.onDemand ? [links.onDemand] : [];
  if (config.probing) stages.push(new ProbingStage(config.probing, links.locations, runtime));
  stages.push(new JwksWatch(runtime));
  const clients: Clients = new Clients(context, stages);
  links.extensions?.onRecovered(() => clients.broadcast({ kind: "wasmRecovered" }));

  const server = new Server({
    "grpc.enable_channelz": 0,
    "grpc.max_receive_message_length": config.maxRequestBytes,
    "grpc.max_concurrent_streams": config.maxStreams,
  });
  for (const variant of ["delta", "sotw"] as const) {
    addMethod(server, ADS_PATHS[variant], "stream", (call: ServerDuplexStream<Buffer, Buffer>) => {
      clients.accept(new DownstreamCall(call, variant, context.metrics, links.onAnswered));
    });
  }
  const { onDemand } = links;
  if (onDemand) {
    addMethod(server, DEMANDS_PATH, "stream", (call: ServerDuplexStream<Buffer, Buffer>) => {
      onDemand.accept(new DownstreamCall(call, "delta", { downstreamEnded: () => undefined }));
    });
  }
  const socket = serveOn(server, links.listener);
  const restored = context.agentResources.restoreAll(config.nodeId);

  return {
    ...createControls(context, clients),
    status: () => clients.status(),
    reportHealth: (failure) => clients.reportHealth(failure),
    envoyStarted: () => clients.envoyStarted(),
    envoyExited: () => clients.envoyExited(),
    dialEarly: (variant) => context.dialler.dialEarly(config.addresses[0] ?? "", variant),
    async stop() {
      stopping.abort();
      context.dialler.dropEarly();
      clients.stop();
      await Promise.all([socket.stop(), restored]);
    },
  };
}
