// The three endpoints of config/reviews.yaml. Each answers with its version.
import { createServer } from "node:http";

const VERSIONS = { "127.0.0.11": "v1", "127.0.0.12": "v1", "127.0.0.13": "v2" };

for (const [address, version] of Object.entries(VERSIONS)) {
  createServer((_, response) => response.end(`reviews ${version}`)).listen(9080, address);
}
