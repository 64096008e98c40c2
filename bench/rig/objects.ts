// The Kubernetes and Istio objects that the benchmark's meshes are made of.

const ENDPOINTS_PER_SERVICE = 3;

export const serviceName = (index: number): string => `s${index}`;
export const hostOf = (name: string): string => `${name}.default.svc.cluster.local`;

export function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** The `index`th address from 10.`block`.0.0. Nothing is ever sent to these. */
export function addressIn(block: number, index: number): string {
  return `10.${block + (index >> 16)}.${(index >> 8) & 0xff}.${index & 0xff}`;
}

export function service(name: string, clusterIP: string, port: object): object {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name, namespace: "default" },
    spec: { clusterIP, ports: [port] },
  };
}

export function endpointSlice(name: string, port: number, addresses: readonly string[]): object {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name, namespace: "default", labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    ports: [{ name: "http", port }],
    endpoints: addresses.map((address) => ({ addresses: [address] })),
  };
}

export function httpService(index: number, port: number): object {
  return service(serviceName(index), addressIn(96, index + 1), { name: "http", port });
}

/** Each `generation` has other addresses than the one before it. */
export function endpointsOf(index: number, port: number, generation = 0): object {
  const addresses = times(ENDPOINTS_PER_SERVICE, (copy) => addressIn(128 + copy * 16, index + 1 + generation));
  return endpointSlice(serviceName(index), port, addresses);
}

export function virtualService(name: string, hosts: readonly string[], http: readonly object[]): object {
  const metadata = { name, namespace: "default" };
  return { apiVersion: "networking.istio.io/v1", kind: "VirtualService", metadata, spec: { hosts, http } };
}

/** A route that Envoy answers by itself, so that a request shows which config is in force. */
export function directResponse(body: string, prefix = "/"): object {
  return { match: [{ uri: { prefix } }], directResponse: { status: 200, body: { string: body } } };
}
