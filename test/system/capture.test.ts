// Real traffic through the rules that `istio-iptables` leaves in the kernel.
import { expect, test } from "vitest";
import { createPodAndPeer, PEER, POD, startReportingEnvoy } from "../support/captured-pod.ts";
import { HOLDFAST } from "../support/command.ts";

/** As `istio-init` is given them. `-x` takes the empty string. */
const STOCK = [..."-p 15001 -z 15006 -u 1337 -m REDIRECT -i * -b * -d 15020".split(" "), "-x", ""];
const AS_PROXY = { uid: 1337 };

const hostOf = (addresses, family) => (family === 6 ? `[${addresses[6]}]` : addresses[4]);

async function startNetwork(t, { families = [4, 6], transparent = false } = {}) {
  const { pod, peer } = await createPodAndPeer(t, families);
  await Promise.all([
    pod.serve("app", [8080, 9090]),
    pod.serve("agent", [15020, 15053], AS_PROXY),
    peer.serve("peer", [53, 8080, 5432]),
    startReportingEnvoy(t, pod, { transparent }),
  ]);
  return { pod, peer };
}

test.for(["nft", "legacy"])(
  "REDIRECT through %s captures both directions and DNS, in both families",
  async (backend, t) => {
    const { pod, peer } = await startNetwork(t);
    const env = { ISTIO_DUAL_STACK: "true", ISTIO_META_DNS_CAPTURE: "true" };
    await pod.capture([...STOCK, "-o", "5432", `--force-iptables-binary=${backend}`], env);

    for (const family of [4, 6]) {
      const [self, other] = [hostOf(POD, family), hostOf(PEER, family)];
      expect(await pod.ask(`http://${other}:8080`)).toBe(`outbound for ${other}:8080`);
      expect(await peer.ask(`http://${self}:8080`)).toBe(`inbound for ${self}:8080`);
      expect(await pod.ask(`http://${other}:8080`, AS_PROXY)).toBe("peer");
      expect(await pod.ask(`http://${self}:8080`, AS_PROXY)).toBe(`inbound for ${self}:8080`);
      expect(await pod.ask(`http://${self}:8080`)).toBe("app");
      expect(await pod.ask(`http://${other}:5432`)).toBe("peer");
      expect(await peer.ask(`http://${self}:15020`)).toBe("agent");
      expect(await pod.ask(`udp://${other}:53`)).toBe("agent");
      expect(await pod.ask(`http://${other}:53`)).toBe("agent");
      expect(await pod.ask(`udp://${other}:53`, AS_PROXY)).toBe("peer");
    }
  },
);

test("TPROXY hands inbound connections to a transparent listener, in both families", async (t) => {
  const { pod, peer } = await startNetwork(t, { transparent: true });
  await pod.capture([...STOCK, "-m", "TPROXY", "--dual-stack"]);
  expect(await pod.state()).toContain("iptables-nft -A ISTIO_INBOUND -p tcp -j ISTIO_TPROXY");

  for (const family of [4, 6]) {
    const [self, other] = [hostOf(POD, family), hostOf(PEER, family)];
    expect(await peer.ask(`http://${self}:8080`)).toBe(`inbound for ${self}:8080`);
    expect(await peer.ask(`http://${self}:15020`)).toBe("agent");
    expect(await pod.ask(`http://${other}:8080`)).toBe(`outbound for ${other}:8080`);
  }
});

test("ranges, ports, owner groups and interfaces each narrow what is captured", async (t) => {
  const { pod, peer } = await startNetwork(t, { families: [4] });
  const [toPeer, captured] = [`http://${PEER[4]}:8080`, `outbound for ${PEER[4]}:8080`];
  const change = (args, env) => pod.capture([...STOCK, "--reconcile", ...args], env);

  await change(["-i", "192.0.2.0/24", "-q", "5432", "-b", "9090"]);
  expect(await pod.ask(toPeer)).toBe("peer");
  expect(await pod.ask(`http://${PEER[4]}:5432`)).toBe(`outbound for ${PEER[4]}:5432`);
  expect(await peer.ask(`http://${POD[4]}:8080`)).toBe("app");
  expect(await peer.ask(`http://${POD[4]}:9090`)).toBe(`inbound for ${POD[4]}:9090`);

  await change(["-x", `${PEER[4]}/30`]);
  expect(await pod.ask(toPeer)).toBe("peer");

  await change([], { ISTIO_OUTBOUND_OWNER_GROUPS: "2000" });
  expect([await pod.ask(toPeer), await pod.ask(toPeer, { gid: 2000 })]).toEqual(["peer", captured]);

  await change(["-c", "eth0"]);
  expect([await pod.ask(toPeer), await peer.ask(`http://${POD[4]}:8080`)]).toEqual(["peer", "app"]);

  await pod.capture(["--cleanup-only", "-c", "eth0"]);
  await change(["-k", "eth0"]);
  expect(await peer.ask(`http://${POD[4]}:8080`)).toBe(`outbound for ${POD[4]}:8080`);
});

test.for(["nft", "legacy"])(
  "with %s, a second run changes nothing, and a cleanup leaves only what others made",
  async (backend, t) => {
    const { pod } = await createPodAndPeer(t);
    await pod.shell(
      `iptables-${backend} -t nat -A OUTPUT -d 192.0.2.1 -j ACCEPT; ip6tables-${backend} -A INPUT -j ACCEPT`,
    );
    const before = await pod.state();
    const everything = [
      ...STOCK,
      ..."-m TPROXY -t 42 -g 7,100-200 -b 80,8000:8010 -i 10.1.2.3/8,FD00::1/33,::/0".split(" "),
      ..."--redirect-dns --drop-invalid --dual-stack".split(" "),
    ];

    await pod.capture(everything);
    const installed = await pod.state();
    expect(installed).toContain(`ip6tables-${backend} :ISTIO_TPROXY`);
    expect(await pod.capture(everything)).toMatch(/iptables-.*already in place\n.*ip6tables-.*already in place\n$/);
    await pod.capture([...everything, "--force-apply"]);
    expect(await pod.istioIptables(STOCK)).toMatchObject({ code: 1, stderr: expect.stringContaining("--reconcile") });
    expect(await pod.state()).toEqual(installed);

    await pod.capture([...STOCK, "--reconcile"]);
    const reconciled = await pod.state();
    // As "istio-start.sh init" on a VM calls it.
    await pod.capture(["init", "--cleanup-only"]);
    expect(await pod.state()).toEqual(before);
    await pod.capture(STOCK);
    expect(await pod.state()).toEqual(reconciled);
  },
);

test.for([4, 6])("validation on an IPv%i Pod exits with 126 until the rules are there", async (family, t) => {
  const { pod } = await createPodAndPeer(t, [family]);
  // The check runs as the proxy's user, which here is root.
  const args = [...STOCK, "-u", "0"];
  const validate = [...args, "--run-validation", "--skip-rule-apply"];
  expect(await pod.istioIptables([...validate, "--probe-timeout=300ms"])).toMatchObject({
    code: 126,
    stderr: expect.stringContaining("iptables validation failed"),
  });
  await pod.capture(args);
  expect(await pod.capture([...validate, "--probe-timeout=30s"])).toContain("Validation passed");
});

test("a dry run changes nothing, and prints what a run applies", async (t) => {
  const { pod, peer } = await createPodAndPeer(t, [4]);
  const before = await pod.state();
  const script = await pod.capture([...STOCK, "-n"]);
  expect(await pod.state()).toEqual(before);
  await peer.shell(`iptables-nft-restore --noflush <<'END'\n${script}END`);
  await pod.capture(STOCK);
  expect(await pod.state()).toEqual(await peer.state());
});

test("--network-namespace acts in the namespace named, and not in the caller's", async (t) => {
  const { pod, peer } = await createPodAndPeer(t, [4]);
  const before = await peer.state();
  await peer.capture([
    ...STOCK,
    "--cni-mode",
    "--force-iptables-binary=legacy",
    `--network-namespace=/proc/${pod.pid}/ns/net`,
  ]);
  expect(await pod.state()).toContain("iptables-legacy -A OUTPUT -j ISTIO_OUTPUT");
  expect(await peer.state()).toEqual(before);
});

test("without NET_ADMIN it exits with 1 and says what it needs", async (t) => {
  const { pod } = await createPodAndPeer(t, [4]);
  const unprivileged = ["setpriv", "--bounding-set=-net_admin,-net_raw", process.execPath, HOLDFAST];
  expect(await pod.run([...unprivileged, "istio-iptables", ...STOCK])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("NET_ADMIN"),
  });
});
