import { expect, test } from "vitest";
import { hasDotSegment, isLocalHostHeader, isLocalPeer } from "../../../src/status/access.ts";

test("loopback callers are local, except for the source of captured inbound traffic", () => {
  const local = ["127.0.0.1", "127.3.2.1", "127.0.0.60", "::1", "::ffff:127.0.0.1"];
  const remote = ["127.0.0.6", "::ffff:127.0.0.6", "::6", "10.0.0.5", "::ffff:10.127.0.1", undefined];
  expect([...local, ...remote].filter(isLocalPeer)).toEqual(local);
});

test("a dot segment is found however it is spelled", () => {
  const dotted = ["/a/../b", "/a/.", "/a/%2e%2E/b", "/a%2f..%2Fb", "/a\\..\\b", "/a/..;x/b", "/a/%252e%252e/b"];
  const plain = ["/a.b/c..d", "/a/...", "/a/.hidden", "/a/%2ejson"];
  expect([...dotted, ...plain].filter(hasDotSegment)).toEqual(dotted);
});

test("only a loopback name is a local Host", () => {
  const local = ["localhost", "LOCALHOST:8080", "127.0.0.2:15020", "[::1]:15020", undefined];
  const foreign = ["example.test", "localhost.example.test", "127.0.0.1.example.test:15020", ""];
  expect([...local, ...foreign].filter(isLocalHostHeader)).toEqual(local);
});
