import { version } from "../../package.json";

export const HOLDFAST_VERSION: string = version;

/** The Istio release whose agent we match. istiod gates features on it, so it must never be our own version. */
export const ISTIO_VERSION = "1.31.0";
