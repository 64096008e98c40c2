import clientTemplate from "../../bootstrap-templates/tls/client.json?raw";
import secretTemplate from "../../bootstrap-templates/tls/secret.json?raw";
import serverTemplate from "../../bootstrap-templates/tls/server.json?raw";
import { givenText } from "../config/envoy-bootstrap/given-metadata.ts";
import type { TlsSettings } from "../config/proxy-config/document.ts";
import type { JsonObject } from "../wire/standard.ts";
import type { Facts } from "./facts.ts";
import { definedFields, render, unlessEmpty } from "./template.ts";

export const WORKLOAD_SDS_CLUSTER = "sds-grpc";
export const FILE_SDS_CLUSTER = "sds-files-grpc";

interface ClientSecrets {
  readonly certificate: JsonObject | undefined;
  readonly root: JsonObject | undefined;
}

function workloadSecret(name: "default" | "ROOTCA", fetchTimeout?: string): JsonObject {
  return render(secretTemplate, { name, cluster: WORKLOAD_SDS_CLUSTER, fetchTimeout });
}

/** An external SDS server knows nothing of files, so the agent serves those on a socket of their own. */
function fileSecret(name: string, { externalWorkloadSds }: Facts): JsonObject {
  const cluster = externalWorkloadSds ? FILE_SDS_CLUSTER : WORKLOAD_SDS_CLUSTER;
  return render(secretTemplate, { name, cluster, fetchTimeout: undefined });
}

function fileSecrets(settings: TlsSettings, facts: Facts): ClientSecrets {
  const chain = givenText(facts, "TLS_CLIENT_CERT_CHAIN") ?? settings.clientCertificate;
  const key = givenText(facts, "TLS_CLIENT_KEY") ?? settings.privateKey;
  const unnamedRoot = settings.insecureSkipVerify ? undefined : "system";
  const root = givenText(facts, "TLS_CLIENT_ROOT_CERT") ?? settings.caCertificates ?? unnamedRoot;
  return {
    certificate: settings.mode === "MUTUAL" ? fileSecret(`file-cert:${chain}~${key}`, facts) : undefined,
    root: root === undefined ? undefined : fileSecret(`file-root:${root}`, facts),
  };
}

/** The transport socket of a collector's cluster. `meshName` is the server name to ask for under Istio's own TLS. */
export function clientTls(
  settings: TlsSettings | undefined,
  { meshName, http2 }: { readonly meshName: string; readonly http2: boolean },
  facts: Facts,
): JsonObject | undefined {
  if (settings?.mode === undefined) return undefined;
  const inMesh = settings.mode === "ISTIO_MUTUAL";
  const { certificate, root } = inMesh
    ? { certificate: workloadSecret("default", "0s"), root: workloadSecret("ROOTCA", "0s") }
    : fileSecrets(settings, facts);
  const names = unlessEmpty((settings.subjectAltNames ?? []).map((exact) => ({ exact })));
  const protocols = inMesh ? ["istio", "h2"] : ["h2"];
  return render(clientTemplate, {
    serverName: settings.sni ?? (inMesh ? meshName : undefined),
    alpn: http2 ? protocols : undefined,
    certificates: certificate && [certificate],
    validation: root && {
      default_validation_context: definedFields({ match_subject_alt_names: names }),
      validation_context_sds_secret_config: root,
    },
  });
}

/** Admits any workload of the mesh, and nobody else. */
export function meshServerTls(): JsonObject {
  return render(serverTemplate, { certificate: workloadSecret("default"), root: workloadSecret("ROOTCA") });
}
