import { describeBroker } from "./broker-suite.ts";

describeBroker({ profile: "wasm" });
