import { isIP } from "node:net";
import * as z from "zod";
import { count, distinct, exportTo, hostName, isCidr, labels, portNumber, protocol, textThat } from "./common.ts";

const isEndpointAddress = (text: string): boolean => isIP(text) !== 0 || /^[\w-]+(\.[\w-]+)*\.?$/.test(text);

const workload = z.object({
  address: textThat(isEndpointAddress, "an IP address or a DNS name, with no port"),
  ports: z.record(z.string(), portNumber).optional(),
  labels: labels.optional(),
  serviceAccount: z.string().optional(),
  locality: z.string().optional(),
  weight: count.max(1_000_000).optional(),
});

export type WorkloadSpec = z.infer<typeof workload>;
export const workloadEntry = z.object({ spec: workload });

const port = z.object({
  number: portNumber,
  name: z.string().min(1),
  protocol: protocol.optional(),
  targetPort: portNumber.optional(),
});

const fields = z.object({
  hosts: z.array(hostName).min(1),
  addresses: z.array(textThat((text) => isIP(text) !== 0 || isCidr(text), "an IP address or a CIDR range")).default([]),
  ports: z
    .array(port)
    .refine(...distinct("number"))
    .refine(...distinct("name"))
    .default([]),
  location: z.enum(["MESH_EXTERNAL", "MESH_INTERNAL"]).default("MESH_EXTERNAL"),
  resolution: z.enum(["NONE", "STATIC", "DNS", "DNS_ROUND_ROBIN"]).default("NONE"),
  endpoints: z.array(workload).default([]),
  workloadSelector: z.object({ labels: labels.default({}) }).optional(),
  subjectAltNames: z.array(z.string().min(1)).default([]),
  exportTo,
});

function checkEndpoints(spec: z.infer<typeof fields>, context: z.RefinementCtx): void {
  const { hosts, resolution, endpoints, workloadSelector, ports } = spec;
  const refuse = (message: string, ...path: (string | number)[]): void =>
    context.addIssue({ code: "custom", message, path });
  if (endpoints.length > 0 && workloadSelector) refuse("set endpoints or workloadSelector, not both.", "endpoints");
  if (endpoints.length > 0 && resolution === "NONE") {
    refuse("endpoints are unused with resolution NONE, the default. Set resolution to STATIC or DNS.", "endpoints");
  }
  if (endpoints.length > 1 && resolution === "DNS_ROUND_ROBIN") {
    refuse("resolution DNS_ROUND_ROBIN takes one endpoint at most. Use DNS.", "endpoints");
  }
  if (resolution.startsWith("DNS") && endpoints.length === 0 && hosts.some((host) => host.startsWith("*"))) {
    refuse("a wildcard host cannot be looked up. Add endpoints, or use resolution NONE.", "hosts");
  }
  endpoints.forEach((endpoint, index) => {
    if (resolution === "STATIC" && isIP(endpoint.address) === 0) {
      refuse("resolution STATIC needs an IP address. For a name, use DNS.", "endpoints", index, "address");
    }
    for (const name of Object.keys(endpoint.ports ?? {})) {
      if (ports.some((known) => known.name === name)) continue;
      refuse(`the service has no port named "${name}". Use a name from spec.ports.`, "endpoints", index, "ports", name);
    }
  });
}

export const serviceEntry = z.object({ spec: fields.superRefine(checkEndpoints) });
