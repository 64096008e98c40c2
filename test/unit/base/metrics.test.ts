import { expect, test } from "vitest";
import { Metrics } from "../../../src/base/metrics.ts";

test("a gauge with nothing to read has no series, rather than a false 0", async () => {
  const metrics = new Metrics();
  const certificate = { secondsLeft: undefined };
  metrics.gauge({ name: "left", help: "Seconds left." }, () => certificate.secondsLeft);
  expect(await metrics.render()).not.toMatch(/^left /m);
  certificate.secondsLeft = -3;
  expect(await metrics.render()).toMatch(/^left -3$/m);
});

test("a counter kept by its owner shows the owner's total at each scrape", async () => {
  const metrics = new Metrics();
  metrics.counterFrom({ name: "hits_total", help: "Hits." }, () => 7);
  await metrics.render();
  expect(await metrics.render()).toMatch(/^hits_total 7$/m);
});
