export { claimPort } from "../../src/demo/ports.ts";
