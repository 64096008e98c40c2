// Usage: call [PATH [TIMES]]. Calls the service `reviews` through the sidecar, and counts the answers.
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";

const [path = "/", times = "1"] = process.argv.slice(2);

/** With no iptables, the app dials its sidecar itself, and names the service in the Host header. */
async function callOnce() {
  try {
    const [response] = await once(
      get({ host: "127.0.0.1", port: 9080, path, headers: { host: "reviews" } }),
      "response",
    );
    return `${response.statusCode} ${await text(response)}`.trim();
  } catch (error) {
    return `no answer from the sidecar (${error.code})`;
  }
}

const counts = new Map();
for (let made = 0; made < Number(times); made++) {
  const answer = await callOnce();
  counts.set(answer, (counts.get(answer) ?? 0) + 1);
}
for (const answer of [...counts.keys()].sort()) console.log(`${counts.get(answer)} x ${answer}`);
