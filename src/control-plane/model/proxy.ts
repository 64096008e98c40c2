import { isIP } from "node:net";
import { AgentError } from "../../base/errors.ts";
import type { Node } from "../../wire/discovery.ts";
import { structToJson, type Json } from "../../wire/standard.ts";
import { isObject } from "../../config/json.ts";
import type { Labels } from "../config/schema/common.ts";

const NODE_TYPES = ["sidecar", "router", "waypoint", "ztunnel"];
const ID_FORM =
  "A node id is TYPE~IP~POD.NAMESPACE~DOMAIN, such as sidecar~10.0.0.1~web.default~default.svc.cluster.local.";

/** What a proxy says of itself. */
export interface Proxy {
  readonly type: string;
  /** `pod.namespace`. */
  readonly id: string;
  readonly address: string;
  readonly isIpv6: boolean;
  readonly dnsDomain: string;
  readonly namespace: string;
  readonly serviceAccount: string | undefined;
  readonly labels: Labels;
  readonly clusterId: string;
  readonly istioVersion: string;
  /** Whether iptables sends the workload's connections to Envoy. */
  readonly isCaptured: boolean;
  readonly capturesDns: boolean;
  /** It cannot listen below port 1024. */
  readonly isUnprivileged: boolean;
}

const textOf = (value: Json | undefined): string | undefined =>
  typeof value === "string" && value ? value : undefined;
const isTrue = (value: Json | undefined): boolean => /^(1|t|true)$/i.test(textOf(value) ?? "");

function labelsOf(value: Json | undefined): Labels {
  const entries = isObject(value) ? Object.entries(value) : [];
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => typeof entry[1] === "string"));
}

/** The refusals begin with istiod's words, which people search for. */
export function parseProxy(node: Pick<Node, "id" | "metadata">): Proxy {
  const refuse = (message: string): AgentError => new AgentError("BAD_NODE", message, { remedy: ID_FORM });
  const parts = node.id.split("~");
  const [type = "", idAddress = "", id = "", dnsDomain = ""] = parts;
  if (parts.length !== 4) throw refuse(`missing parts in the service node ${JSON.stringify(node.id)}`);
  if (!NODE_TYPES.includes(type)) {
    throw refuse(
      `invalid node type (valid types: ${NODE_TYPES.join(", ")}) in the service node ${JSON.stringify(node.id)}`,
    );
  }
  const metadata = structToJson(node.metadata);
  const address = [...(textOf(metadata.INSTANCE_IPS)?.split(",") ?? []), idAddress].find((text) => isIP(text) !== 0);
  if (!address) throw refuse(`no valid IP address in the service node ${JSON.stringify(node.id)} or its metadata`);
  return {
    type,
    id,
    address,
    isIpv6: isIP(address) === 6,
    dnsDomain,
    namespace: textOf(metadata.NAMESPACE) ?? dnsDomain.split(".")[0] ?? "",
    serviceAccount: textOf(metadata.SERVICE_ACCOUNT),
    labels: labelsOf(metadata.LABELS),
    clusterId: textOf(metadata.CLUSTER_ID) ?? "",
    istioVersion: textOf(metadata.ISTIO_VERSION) ?? "",
    isCaptured: metadata.INTERCEPTION_MODE !== "NONE",
    capturesDns: isTrue(metadata.DNS_CAPTURE),
    isUnprivileged: isTrue(metadata.UNPRIVILEGED_POD),
  };
}

export const wildcardOf = ({ isIpv6 }: Pick<Proxy, "isIpv6">): string => (isIpv6 ? "::" : "0.0.0.0");
export const loopbackOf = ({ isIpv6 }: Pick<Proxy, "isIpv6">): string => (isIpv6 ? "::1" : "127.0.0.1");
