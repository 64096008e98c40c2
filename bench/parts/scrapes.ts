import { openHttp } from "../../src/admin/http-client.ts";
import type { Part } from "../part.ts";
import { get, LOOPBACK } from "../rig/http.ts";
import { times } from "../rig/objects.ts";
import { PATIENCE_MS, timed } from "../rig/wait.ts";
import { median } from "../statistics.ts";
import { MEGABYTE, memoryFigures } from "./figures.ts";

const PATH = "/stats/prometheus";
const SCRAPES = 50;
const LARGE_SCRAPE_MEGABYTES = 50;

export const scrape: Part = {
  name: "scrape",
  summary: "A merged scrape of the agent, Envoy and the app",
  async measure({ scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    const scrapeOnce = async (): Promise<void> => {
      const page = await get(sidecar.ports.status, PATH);
      const missing = ["istio_agent_", "envoy_", "app_"].filter((prefix) => !page.includes(`\n${prefix}`));
      if (missing.length > 0) throw new Error(`the scrape has no metric that starts with ${missing.join(" or ")}`);
    };
    const cpuBeforeMs = sidecar.cpuMs();
    const latenciesMs: number[] = [];
    while (latenciesMs.length < scaled(SCRAPES)) latenciesMs.push(await timed(scrapeOnce));
    return {
      "merged scrape, ms": median(latenciesMs),
      "agent CPU a scrape, ms": (sidecar.cpuMs() - cpuBeforeMs) / latenciesMs.length,
    };
  },
};

function metricsOfSize(bytes: number): Buffer {
  const line = (index: number): string => `app_requests_total{path="/${String(index).padStart(64, "0")}"} 1\n`;
  return Buffer.from(times(Math.ceil(bytes / line(0).length), line).join(""));
}

export const largeScrape: Part = {
  name: "large-scrape",
  summary: "A merged scrape of an app that has 50 MB of metrics",
  services: 10,
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    mesh.app.metrics = metricsOfSize(scaled(LARGE_SCRAPE_MEGABYTES * MEGABYTE));
    const cpuBeforeMs = sidecar.cpuMs();
    let bytes = 0;
    const scrapeMs = await timed(async () => {
      const reply = await openHttp(
        { host: LOOPBACK, port: sidecar.ports.status },
        { path: PATH, timeoutMs: PATIENCE_MS },
      );
      for await (const chunk of reply) bytes += (chunk as Buffer).length;
    });
    if (bytes < mesh.app.metrics.length) throw new Error(`the scrape was cut short, at ${bytes} bytes`);
    await sidecar.settle();
    return {
      "size of the scrape, MB": bytes / MEGABYTE,
      "merged scrape, ms": scrapeMs,
      "agent CPU, ms": sidecar.cpuMs() - cpuBeforeMs,
      ...memoryFigures(sidecar, "afterwards"),
    };
  },
};
