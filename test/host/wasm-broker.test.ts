import { describeBroker } from "./broker-suite.ts";
import { shareImage } from "./wasm-support.ts";

shareImage();
describeBroker({ profile: "wasm" });
