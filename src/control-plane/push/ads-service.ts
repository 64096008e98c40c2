import { status, type Server, type ServerDuplexStream } from "@grpc/grpc-js";
import { AgentError, describeError } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import { ADS_PATHS, node, type Variant } from "../../wire/discovery.ts";
import { addMethod } from "../../wire/grpc-server.ts";
import { HEALTH, shortTypeName } from "../../wire/type-urls.ts";
import { checkNodeIdentity, type Authenticate, type Identity } from "../ca/authenticate.ts";
import { parseProxy } from "../model/proxy.ts";
import { statusOf } from "../refusal.ts";
import { ENVELOPES } from "./envelopes.ts";
import type { Client, Publisher } from "./publisher.ts";
import type { Response } from "./session.ts";

export interface AdsOptions {
  readonly publisher: Publisher;
  /** Absent on the plaintext port, where istiod checks nothing either. */
  readonly authenticate: Authenticate | undefined;
  readonly log: Logger;
}

type Call = ServerDuplexStream<Buffer, Buffer>;

function describeResponse({ typeUrl, resources, removedNames }: Response, proxyId: string): string {
  return `${shortTypeName(typeUrl)}: PUSH for node:${proxyId} resources:${resources.size} removed:${removedNames.length}`;
}

function admit(
  call: Call,
  variant: Variant,
  nodeBytes: Uint8Array,
  identity: Identity | undefined,
  options: AdsOptions,
): Client {
  const { publisher, log } = options;
  if (nodeBytes.length === 0) {
    throw new AgentError("BAD_NODE", "missing node information", {
      remedy: "Send a node in a stream's first request.",
    });
  }
  const proxy = parseProxy(node.decode(nodeBytes));
  if (identity) checkNodeIdentity(identity, proxy);
  log.info(`${proxy.id} connected from ${call.getPeer()} (${variant})`);
  if (proxy.type !== "sidecar") log.warn(`${proxy.id} is a ${proxy.type}, and only sidecars get listeners here`);
  return publisher.connect(proxy, variant, (response) => {
    log.info(describeResponse(response, proxy.id));
    call.write(ENVELOPES[variant].encode(response));
  });
}

function serveStream(call: Call, variant: Variant, options: AdsOptions): void {
  const { publisher, authenticate, log } = options;
  let identity: Identity | undefined;
  let client: Client | undefined;
  let isOpen = true;

  const close = (): void => {
    if (isOpen && client) {
      publisher.disconnect(client);
      log.info(`${client.proxy.id} disconnected`);
    }
    isOpen = false;
  };
  const orRefuse = (step: () => void): void => {
    try {
      if (isOpen) step();
    } catch (error) {
      const refusal = statusOf(error);
      log[refusal.code === status.INTERNAL ? "error" : "warn"](`refused ${call.getPeer()}: ${describeError(error)}`);
      close();
      call.emit("error", refusal);
    }
  };
  const receive = (bytes: Buffer): void => {
    const request = ENVELOPES[variant].decode(bytes);
    // An agent's health report may overtake the request that carries the node.
    if (request.typeUrl === HEALTH) return;
    client ??= admit(call, variant, request.node, identity, options);
    if (request.error !== undefined) {
      log.warn(`${shortTypeName(request.typeUrl)}: ${client.proxy.id} rejected ${request.nonce}: ${request.error}`);
    }
    publisher.receive(client, request);
  };

  call.on("data", (bytes: Buffer) => orRefuse(() => receive(bytes)));
  call.on("cancelled", close).on("close", close);
  call.on("end", () => {
    close();
    call.end();
  });
  orRefuse(() => (identity = authenticate?.(call)));
}

export function addAdsService(server: Server, options: AdsOptions): void {
  for (const variant of ["delta", "sotw"] as const) {
    addMethod(server, ADS_PATHS[variant], "stream", (call: Call) => serveStream(call, variant, options));
  }
}
