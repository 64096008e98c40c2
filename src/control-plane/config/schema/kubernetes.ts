// The fields that istiod reads from Kubernetes objects. The rest are Kubernetes's own business.
import { isIP } from "node:net";
import * as z from "zod";
import { distinct, ipAddress, labels, portNumber, textThat } from "./common.ts";

const clusterIp = textThat((text) => ["", "None"].includes(text) || isIP(text) !== 0, 'an IP address or "None"');

const servicePort = z.object({
  name: z.string().default(""),
  port: portNumber,
  targetPort: z.union([portNumber, z.string()], "expected a port's number or name").optional(),
  protocol: z.enum(["TCP", "UDP", "SCTP"]).default("TCP"),
  appProtocol: z.string().optional(),
});

export const service = z.object({
  spec: z.object({
    type: z.enum(["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]).optional(),
    clusterIP: clusterIp.optional(),
    clusterIPs: z.array(clusterIp).optional(),
    selector: labels.optional(),
    publishNotReadyAddresses: z.boolean().optional(),
    ports: z
      .array(servicePort)
      .refine(...distinct("name"))
      .default([]),
  }),
});

const sliceEndpoint = z.object({
  addresses: z.array(ipAddress).min(1),
  conditions: z.object({ ready: z.boolean().optional(), terminating: z.boolean().optional() }).optional(),
  targetRef: z.object({ kind: z.string().optional(), name: z.string().optional() }).optional(),
});

export const endpointSlice = z.object({
  ports: z.array(z.object({ name: z.string().default(""), port: portNumber })).default([]),
  endpoints: z.array(sliceEndpoint).default([]),
});

const container = z.object({
  ports: z.array(z.object({ name: z.string().optional(), containerPort: portNumber })).default([]),
});

export const pod = z.object({
  spec: z.object({ serviceAccountName: z.string().optional(), containers: z.array(container).default([]) }).optional(),
  status: z
    .object({
      podIP: ipAddress.optional(),
      phase: z.string().optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
    })
    .optional(),
});
