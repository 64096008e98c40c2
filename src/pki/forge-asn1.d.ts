/** Importing this module alone spares the agent the rest of node-forge. */
declare module "node-forge/lib/asn1.js" {
  import { asn1 } from "node-forge";
  export default asn1;
}
