import { describeError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { NDS, PCDS, shortTypeName } from "../wire/type-urls.ts";
import type { XdsLinks } from "./links.ts";

/** Hands the name table and the trust bundle to the parts of the agent that use them. */
export class AgentResources {
  /** Those that the agent has a use for. */
  readonly typeUrls: readonly string[];
  private readonly delivered = new Set<string>();
  private readonly links: XdsLinks;
  private readonly log: Logger;

  constructor(links: XdsLinks, wantsTrustBundle: boolean, log: Logger) {
    this.links = links;
    this.log = log;
    this.typeUrls = [...(links.onNameTable ? [NDS] : []), ...(wantsTrustBundle && links.onTrustBundle ? [PCDS] : [])];
  }

  /** Throws if the body is refused. */
  deliver(typeUrl: string, body: Uint8Array, origin: "live" | "saved"): void {
    if (typeUrl === NDS) this.links.onNameTable?.(body, origin);
    else this.links.onTrustBundle?.(body);
    this.delivered.add(typeUrl);
  }

  restore(typeUrl: string, body: Uint8Array): void {
    try {
      this.deliver(typeUrl, body, "saved");
    } catch (error) {
      this.log.warn(`the saved ${shortTypeName(typeUrl)} cannot be used: ${describeError(error)}`);
    }
  }

  /** So that DNS answers before any client has connected. What has come meanwhile is newer. */
  async restoreAll(nodeId: string): Promise<void> {
    if (this.typeUrls.length === 0) return;
    const types = await this.links.store.loadAgentResources(nodeId);
    for (const typeUrl of this.typeUrls) {
      const resource = types.get(typeUrl)?.resources.get("");
      if (resource && !this.delivered.has(typeUrl)) this.restore(typeUrl, resource.body);
    }
  }
}
