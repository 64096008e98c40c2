import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { chunksOf } from "../../src/cli/support/bundle.ts";
import { HOLDFAST } from "../support/command.ts";
import { call } from "../support/http.ts";
import { untilSaved } from "../support/mesh.ts";
import { asResources, GOOD_ROUTES, MISTAKES, routeConfig } from "../support/reviews-config.ts";
import { startReviewsMesh } from "../support/reviews-mesh.ts";
import { until } from "../support/until.ts";

test("the page and its data come from helpers that end, and only to a local reader", async (t) => {
  const { sidecar, controlPlane } = await startReviewsMesh(t, { routes: GOOD_ROUTES });
  // Helpers give way to everything else, so on a busy machine only the test's own limit is long enough.
  const get = (path, options = {}) => call(sidecar.ports.status, `/holdfast/${path}`, { signal: t.signal, ...options });
  const childrenBefore = sidecar.agent.children();
  const request_headers_to_add = [{ header: { key: "authorization", value: "hunter2" } }];
  const routes = [{ ...routeConfig([...MISTAKES, ...GOOD_ROUTES]), request_headers_to_add }];
  await untilSaved(sidecar, () => controlPlane.put(asResources({ routes })), { revision: 2 });

  const paths = ["", "data/status", "data/overview", "data/timeline", "data/diff/2"];
  // More than may run at once, so that some wait their turn.
  const replies = await Promise.all(paths.map((path) => get(path)));
  expect(replies.map(({ status }) => status)).toEqual(paths.map(() => 200));
  const [document, glance, overview, timeline, diff] = replies;
  const [, nonce] = /^default-src 'none'; script-src 'nonce-(.+?)'/.exec(document.headers["content-security-policy"]);
  expect(document.body).toContain(`<script type="module" nonce="${nonce}">`);
  expect(document.body).not.toMatch(/https?:\/\//);
  expect(JSON.parse(glance.body)).toMatchObject({ workload: "client.default", verdict: { level: "OK" } });
  const codes = JSON.parse(overview.body).findings.map(({ code }) => code);
  expect(codes).toEqual(["missing-cluster", "empty-subset"]);
  expect(JSON.parse(timeline.body).revisions).toMatchObject([{ revision: 1 }, { revision: 2 }]);
  expect(JSON.parse(diff.body)).toMatchObject({ from: 1, to: 2, resources: [{ type: "RDS", change: "changed" }] });
  expect(diff.body).toContain("authorization");
  expect(replies.map(({ body }) => body).join()).not.toContain("hunter2");

  expect(await get("data/diff/99")).toMatchObject({ status: 502, body: expect.stringContaining("no revision 99") });
  expect((await get("data/diff/x")).status).toBe(404);
  expect((await get("", { headers: { host: "evil.test" } })).status).toBe(403);
  expect((await get("data/overview", { headers: { "sec-fetch-site": "cross-site" } })).status).toBe(403);
  expect((await get("", { method: "POST" })).status).toBe(405);
  await until(() => expect(sidecar.agent.children()).toEqual(childrenBefore));
});

test("the agent's own bundle holds neither the page nor the code that fills it", () => {
  const bundle = (name) => {
    const entry = join(dirname(HOLDFAST), `commands/${name}.cjs`);
    return [entry, ...chunksOf(entry)].map((path) => readFileSync(path, "utf8")).join();
  };
  for (const [name, words] of Object.entries({ "page-basics": "<!doctype html>", "page-helper": "DESTINATION RULE" })) {
    expect(bundle(name).includes(words)).toBe(true);
    expect(bundle("proxy").includes(words)).toBe(false);
  }
});
