import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Service } from "../../src/base/scope.ts";
import { LOOPBACK } from "./http.ts";

export interface App extends Service {
  readonly port: number;
  /** What `/metrics` serves. Any other path is a probe, and passes. */
  metrics: Buffer;
}

export async function startApp(): Promise<App> {
  const server = createServer((request, response) => {
    response.setHeader("content-type", "text/plain; version=0.0.4");
    response.end(request.url === "/metrics" ? app.metrics : "ok");
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const app: App = {
    port: (server.address() as AddressInfo).port,
    metrics: Buffer.from("# TYPE app_requests_total counter\napp_requests_total 1\n"),
    stop: async () => {
      server.closeAllConnections();
      await once(server.close(), "close");
    },
  };
  return app;
}
