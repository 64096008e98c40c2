import { resolve } from "node:path";
import grpcTemplate from "../../bootstrap-templates/grpc.json?raw";
import certificateFilesTemplate from "../../bootstrap-templates/tls/grpc-certificate-files.json?raw";
import { xdsSocketPath } from "../config/paths.ts";
import type { JsonObject } from "../wire/standard.ts";
import type { Facts } from "./facts.ts";
import { grpcNode } from "./node.ts";
import { render } from "./template.ts";

function certificateProviders(directory: string): JsonObject {
  return render(certificateFilesTemplate, {
    chainFile: resolve(directory, "cert-chain.pem"),
    keyFile: resolve(directory, "key.pem"),
    rootFile: resolve(directory, "root-cert.pem"),
  });
}

/** For proxyless gRPC. Its paths are absolute, because the app that reads it has a working directory of its own. */
export function grpcBootstrap(facts: Facts): JsonObject {
  return render(grpcTemplate, {
    serverUri: `unix://${resolve(xdsSocketPath(facts.proxyConfig.configPath))}`,
    node: grpcNode(facts),
    certificateProviders: facts.outputCerts ? certificateProviders(facts.outputCerts) : undefined,
  });
}
