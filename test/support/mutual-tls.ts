import { once } from "node:events";
import { Agent } from "node:https";
import { connect } from "node:tls";
import { call, startApp } from "./http.ts";
import { claimPort } from "./ports.ts";
import { service, tlsSocket } from "./resources.ts";

const WORKLOAD_SECRETS = { certificate: "default", roots: "ROOTCA", cluster: "sds-grpc" };

export const identityOf = (account) => `spiffe://cluster.local/ns/default/sa/${account}`;

function tlsContext({ certificate, roots, cluster }) {
  const grpc_services = [{ envoy_grpc: { cluster_name: cluster } }];
  const api_config_source = { api_type: "GRPC", transport_api_version: "V3", grpc_services };
  const sds_config = { api_config_source, initial_fetch_timeout: "0s", resource_api_version: "V3" };
  return {
    tls_certificate_sds_secret_configs: [{ name: certificate, sds_config }],
    validation_context_sds_secret_config: { name: roots, sds_config },
  };
}

/**
 * Resources with which one Envoy calls itself over mutual TLS, with a new handshake for each request. A plain call
 * to `port` goes through `tlsPort` to an app that answers with the caller's SPIFFE id.
 */
export async function mutualTlsLoop(t, name = "mesh", secrets = WORKLOAD_SECRETS) {
  const [port, tlsPort] = [await claimPort(), await claimPort()];
  const appPort = await startApp(t, ({ headers }, response) => {
    response.end(headers["x-forwarded-client-cert"]?.split("URI=")[1]);
  });
  const common_tls_context = tlsContext(secrets);
  const client = tlsSocket("Upstream", { common_tls_context, max_session_keys: 0 });
  const server = tlsSocket("Downstream", { common_tls_context, require_client_certificate: true });
  const clusterFields = { transport_socket: client, max_requests_per_connection: 1 };
  const resources = [
    ...service(`${name}-outbound`, port, tlsPort, { clusterFields }),
    ...service(`${name}-inbound`, tlsPort, appPort, { transportSocket: server }),
  ];
  return { port, tlsPort, resources };
}

/** Whether the port lets the holder of this certificate through to the app. */
export async function admits(tlsPort, { chain, key }) {
  const agent = new Agent({ cert: chain, key, rejectUnauthorized: false });
  return (await call(tlsPort, "/", { protocol: "https:", agent })).status === 200;
}

/** The serial number of the certificate that a port presents. Under TLS 1.3 we need none of our own to see it. */
export async function servedSerial(port) {
  const socket = connect({ host: "127.0.0.1", port, rejectUnauthorized: false }).on("error", () => undefined);
  await once(socket, "secureConnect");
  const { serialNumber } = socket.getPeerCertificate();
  socket.destroy();
  return serialNumber;
}
