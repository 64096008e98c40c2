// The objects that configure the sidecars that they select.
import * as z from "zod";
import { parseHostPort } from "../../../base/address.ts";
import { ipAddress, labels, portNumber, protocol, textThat } from "./common.ts";

const mutualTls = z.object({ mode: z.enum(["UNSET", "DISABLE", "PERMISSIVE", "STRICT"]).default("UNSET") });
const portKey = textThat((text) => portNumber.safeParse(Number(text)).success, "a port's number");

export const peerAuthentication = z.object({
  spec: z
    .object({
      selector: z.object({ matchLabels: labels.default({}) }).optional(),
      mtls: mutualTls.optional(),
      portLevelMtls: z.record(portKey, mutualTls).optional(),
    })
    .refine(({ selector, portLevelMtls }) => !portLevelMtls || Object.keys(selector?.matchLabels ?? {}).length > 0, {
      path: ["portLevelMtls"],
      error: "ports can be set only for chosen workloads. Add a selector.",
    })
    .default({}),
});

export const outboundTrafficPolicy = z.object({
  mode: z.enum(["REGISTRY_ONLY", "ALLOW_ANY"]).default("REGISTRY_ONLY"),
});

const listenerPort = z.object({ number: portNumber, protocol: protocol.optional(), name: z.string().optional() });
const captureMode = z.enum(["DEFAULT", "IPTABLES", "NONE"]).optional();

function isDefaultEndpoint(text: string): boolean {
  const host = parseHostPort(text)?.host;
  return text.startsWith("unix://") || (host !== undefined && ["127.0.0.1", "0.0.0.0", "::1", "::", ""].includes(host));
}

const ingress = z.object({
  port: listenerPort,
  bind: ipAddress.optional(),
  captureMode,
  defaultEndpoint: textThat(
    isDefaultEndpoint,
    "127.0.0.1:PORT, 0.0.0.0:PORT (the workload's address) or unix://PATH",
  ).optional(),
});

const egress = z.object({
  port: listenerPort.optional(),
  bind: ipAddress.optional(),
  captureMode,
  hosts: z
    .array(textThat((text) => /^[^/]+\/[^/]+$/.test(text), 'NAMESPACE/HOST, such as "./*" or "*/api.test"'))
    .min(1),
});

export const sidecar = z.object({
  spec: z
    .object({
      workloadSelector: z.object({ labels: labels.default({}) }).optional(),
      ingress: z.array(ingress).optional(),
      egress: z.array(egress).optional(),
      outboundTrafficPolicy: outboundTrafficPolicy.optional(),
    })
    .default({}),
});

export type IngressSpec = z.infer<typeof ingress>;
export type EgressSpec = z.infer<typeof egress>;
