import type { Runtime } from "../base/runtime.ts";
import type { XdsStatus } from "../wire/agent-status.ts";
import type { Variant } from "../wire/discovery.ts";
import { issuersWithPlaceholder } from "../wire/placeholder-jwks.ts";
import { LDS } from "../wire/type-urls.ts";
import type { ClientStream } from "./client-stream.ts";
import type { Response } from "./core/messages.ts";
import { type Stage, StagedStream } from "./stage.ts";

/** Reports istiod's placeholder key set in the listeners that Envoy was sent, which Envoy ACKs. It changes nothing. */
export class JwksWatch implements Stage {
  private readonly issuersByListener = new Map<string, string[]>();

  constructor({ metrics }: Pick<Runtime, "metrics">) {
    const help = "1 for each JWT issuer whose keys istiod could not fetch, and replaced with a placeholder.";
    metrics.gauge({ name: "holdfast_placeholder_jwks", help, labelNames: ["issuer"] }, () =>
      this.issuers().map((issuer) => ({ labels: { issuer }, value: 1 })),
    );
  }

  wrap(client: ClientStream): ClientStream {
    const stream: StagedStream = new StagedStream(client, (event) => {
      if (event.kind === "request") stream.toSession(event.request);
      if (event.kind !== "response") return;
      stream.toEnvoy(event.response, event.nonce);
      if (event.response.typeUrl === LDS) this.review(event.response, client.variant);
    });
    return stream;
  }

  envoyStarted(): void {
    this.issuersByListener.clear();
  }

  status(status: XdsStatus): XdsStatus {
    return this.issuersByListener.size > 0 ? { ...status, placeholderJwks: this.issuers() } : status;
  }

  private review({ resources, removed }: Response, variant: Variant): void {
    if (variant === "sotw") this.issuersByListener.clear();
    for (const name of removed) this.issuersByListener.delete(name);
    for (const [name, { body }] of resources) {
      const issuers = issuersWithPlaceholder(body);
      if (issuers.length > 0) this.issuersByListener.set(name, issuers);
      else this.issuersByListener.delete(name);
    }
  }

  private issuers(): string[] {
    return [...new Set([...this.issuersByListener.values()].flat())].sort();
  }
}
