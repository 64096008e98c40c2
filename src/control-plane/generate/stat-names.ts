import type { Service, ServicePort } from "../model/service.ts";

const VARIABLE = /%(SERVICE|SERVICE_NAME|SERVICE_FQDN|SERVICE_PORT|SERVICE_PORT_NAME|SUBSET_NAME|TARGET_PORT)%/g;

/** Fills in the mesh config's `outboundClusterStatName`. */
export function expandStatName(
  pattern: string,
  service: Service,
  port: Pick<ServicePort, "number" | "name">,
  subset = "",
): string {
  const values: Record<string, string | number> = {
    SERVICE: service.registry === "Kubernetes" ? `${service.name}.${service.namespace}` : service.host,
    SERVICE_NAME: service.name,
    SERVICE_FQDN: service.host,
    SERVICE_PORT: port.number,
    SERVICE_PORT_NAME: port.name,
    SUBSET_NAME: subset,
    TARGET_PORT: 0,
  };
  return pattern.replace(VARIABLE, (_, name: string) => String(values[name]));
}
