import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { holdfast } from "../../support/command.ts";
import { startApp } from "../../support/http.ts";
import { temporaryDirectory, writeFiles } from "../../support/temporary.ts";
import { istio, reviews, subsets } from "../../unit/control-plane/objects.ts";
import { routeTo, toYaml } from "./support.ts";

/** Runs `holdfast control-plane` in a directory that holds these files. */
async function run(t, args, files = {}) {
  const cwd = temporaryDirectory(t);
  writeFiles(cwd, files);
  return { cwd, ...(await holdfast(["control-plane", ...args], { cwd })) };
}

describe("check", () => {
  const CHECK = ["check", "--config-dir", "mesh"];
  const routingTo = (...names) => ({
    "mesh/services.yaml": toYaml(reviews),
    "mesh/rule.yaml": toYaml([istio("DestinationRule", "reviews", { host: "reviews", subsets: subsets("v1", "v3") })]),
    "mesh/route.yaml": toYaml([
      istio("VirtualService", "reviews", {
        hosts: ["reviews"],
        http: [{ route: names.map((name) => routeTo(name, { weight: 1 })) }],
      }),
    ]),
  });

  test("names the line of each NC and UH mistake, and exits with 1", async (t) => {
    const { code, stdout, cwd } = await run(t, CHECK, routingTo("v2", "v3"));
    expect(stdout.trimEnd().split("\n")).toEqual([
      expect.stringMatching(/^mesh\/route.yaml:13: 503 NC: .*subset "v2"/),
      expect.stringMatching(/^mesh\/route.yaml:17: 503 UH: .*subset "v3" \(mesh\/rule.yaml:12\)/),
      "Checked 5 objects: 0 errors, 2 failing routes, 0 warnings.",
    ]);
    expect(code).toBe(1);
    expect(readdirSync(cwd)).toEqual(["mesh"]);
  });

  test("exits with 0 for a warning, and prints JSON on request", async (t) => {
    const { code, stdout } = await run(t, [...CHECK, "-o", "json"], routingTo("v1"));
    const warning = { level: "warning", file: "mesh/rule.yaml", line: 12, field: "spec.subsets[1]" };
    expect(JSON.parse(stdout)).toMatchObject({ objects: 5, findings: [warning] });
    expect(code).toBe(0);
  });

  test("fails for a folder that is not there", async (t) => {
    expect(await run(t, CHECK)).toMatchObject({ code: 1, stdout: expect.stringMatching(/^mesh: error: cannot list/) });
  });

  test("passes the demo's mesh", async (t) => {
    const { stdout } = await run(t, ["check", "--config-dir", resolve(import.meta.dirname, "../../../examples/demo")]);
    expect(stdout).toMatch(/^Checked [1-9]\d* objects: 0 errors, 0 failing routes, 0 warnings/);
  });
});

describe("token", () => {
  test("prints a service account's token alone, and makes the CA if there is none", async (t) => {
    const { stdout, cwd } = await run(t, ["token", "shop/cart", "--ca-dir", "ca", "--duration", "1h"]);
    expect(stdout).toMatch(/^[\w-]+\.[\w-]+\.[\w-]+\n$/);
    const { sub, aud, iat, exp } = JSON.parse(Buffer.from(stdout.split(".")[1], "base64url").toString());
    expect({ sub, aud }).toEqual({ sub: "system:serviceaccount:shop:cart", aud: ["istio-ca"] });
    expect(exp - iat).toBeCloseTo(3600, -1);
    expect(readdirSync(join(cwd, "ca"))).toContain("root-cert.pem");
  });

  test("says how to write an account, and makes no CA for a bad one", async (t) => {
    const { code, stdout, stderr, cwd } = await run(t, ["token", "cart", "--ca-dir", "ca"]);
    expect({ code, stdout }).toEqual({ code: 255, stdout: "" });
    expect(stderr).toContain("Write NAMESPACE/ACCOUNT");
    expect(readdirSync(cwd)).toEqual([]);
  });
});

describe("the server does not start", () => {
  const serveOn = (port) => [
    ...["--config-dir", "mesh", "--secureGRPCAddr", `127.0.0.1:${port}`],
    ...["--grpcAddr", "", "--monitoringAddr", "", "--httpAddr", ""],
  ];

  test("with a policy that it cannot enforce", async (t) => {
    const policy = { ...istio("AuthorizationPolicy", "deny-all", {}), apiVersion: "security.istio.io/v1" };
    const { code, stderr } = await run(t, serveOn(0), { "mesh/policy.yaml": toYaml([policy]) });
    expect(stderr).toMatch(/mesh\/policy.yaml:2: error: .*cannot enforce AuthorizationPolicy/);
    expect(code).toBe(255);
  });

  test("on a port that is taken", async (t) => {
    const port = await startApp(t, (_, response) => response.end());
    const { code, stderr } = await run(t, serveOn(port), { "mesh/services.yaml": toYaml(reviews) });
    expect(stderr).toMatch(new RegExp(`cannot listen on 127.0.0.1:${port}.*--secureGRPCAddr`, "s"));
    expect(code).toBe(255);
  });
});
