import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { expect, test } from "vitest";
import { untilSaved } from "../support/mesh.ts";
import { badCluster, resource } from "../support/resources.ts";
import { asResources, GOOD_ROUTES, MISTAKES, route, routeConfig, subsetName } from "../support/reviews-config.ts";
import { startReviewsMesh } from "../support/reviews-mesh.ts";
import { CDS } from "../../src/wire/type-urls.ts";
import { until } from "../support/until.ts";

const MARKUP = `<img src=x onerror="document.title='run'">`;

/** Opens a sidecar's page. `faults` collects errors, breaches of its policy, and requests to anywhere else. */
async function openPage(t, sidecar) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  const browser = await chromium.launch({ executablePath, args });
  t.onTestFinished(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  const [url, faults] = [`http://127.0.0.1:${sidecar.ports.status}/holdfast/`, []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(url);
  await page.locator("#refresh:enabled").waitFor();
  return { page, faults };
}

function untilText(page, selector, pattern) {
  return until(async () => expect(await page.locator(selector).textContent()).toMatch(pattern));
}

test("an engineer finds the mistake, and the push that made it", async (t) => {
  const { sidecar, controlPlane } = await startReviewsMesh(t, { routes: GOOD_ROUTES });
  const routes = [routeConfig([...MISTAKES, route(MARKUP, {}, { cluster: MARKUP }), ...GOOD_ROUTES])];
  await untilSaved(sidecar, () => controlPlane.put(asResources({ routes })), { revision: 2 });
  await untilSaved(sidecar, () => controlPlane.put(badCluster("bad")), { overlay: true });
  await controlPlane.goDown();
  await sidecar.untilStatus({ upstream: { cause: "refused" } });
  const { page, faults } = await openPage(t, sidecar);

  await untilText(page, "#verdict", /^DEGRADED serving stale config/);
  await untilText(page, "#findings", /no subset "nope"; it has v1, v2 and v3/);
  const timeline = await page.locator("#timeline .badge").allTextContents();
  expect(timeline.filter((kind) => /outage|rejected|push/.test(kind))).toEqual([
    "outage start",
    "rejected",
    "push",
    "push",
  ]);
  await untilText(page, "#diff", /Envoy rejected it: .*root\.pem/);

  await page.getByRole("button", { name: "Revision 2" }).click();
  await untilText(page, "#diff-range", "from revision 1 to revision 2");
  await untilText(page, "#diff", subsetName("nope"));

  await page
    .locator(".finding", { hasText: 'no subset "nope"' })
    .getByRole("button", { name: "Show in routes" })
    .click();
  expect(await page.locator("#table tbody tr").allTextContents()).toEqual([expect.stringContaining("/nc*")]);

  await page.getByLabel("Filter rows").fill("X-CANARY yes");
  expect(await page.locator("#table tbody tr").allTextContents()).toEqual([expect.stringContaining(subsetName("v2"))]);

  await page.getByLabel("Filter rows").fill("<img");
  await untilText(page, "#table tbody", MARKUP);
  await untilText(page, "#findings", MARKUP);
  expect(await page.locator("img").count()).toBe(0);
  expect(faults).toEqual([]);

  await sidecar.stop();
  await page.getByRole("button", { name: "Refresh" }).click();
  await untilText(page, "#verdict", /The agent does not answer/);
});

test("at 5,000 clusters it draws a screenful at a time, and filters all of them", async (t) => {
  const resources = Array.from({ length: 5000 }, (_, index) =>
    resource(CDS, { name: subsetName("", `host-${index}.test`) }),
  );
  const { sidecar, controlPlane } = await startReviewsMesh(t, { routes: GOOD_ROUTES });
  const routes = asResources({ routes: [routeConfig(GOOD_ROUTES.slice(1))] });
  await untilSaved(sidecar, () => controlPlane.put(resources, routes), { revision: 2 });
  const { page, faults } = await openPage(t, sidecar);
  const rows = page.locator("#table tbody tr");

  await untilText(page, "#verdict", /^OK/);
  expect(await rows.count()).toBe(100);
  await page.locator("#table .more").click();
  expect(await rows.count()).toBe(200);
  await page.getByLabel("Filter rows").fill("host-4999.");
  expect(await rows.allTextContents()).toEqual([expect.stringContaining("host-4999.test")]);
  await untilText(page, "#diff > .more", /Show more \(49\d\d left\)/);
  expect(await page.locator("#diff summary").first().textContent()).toMatch(/^changed.*9080$/);
  expect(faults).toEqual([]);
});
