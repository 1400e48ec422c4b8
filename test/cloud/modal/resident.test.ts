import { testConformance } from "../../support/conformance.ts";
import { describeCloud } from "../support/setup.ts";
import { ModalStandIn } from "./stand-in.ts";

const standIn = new ModalStandIn();

describeCloud("modal, on the resident", standIn, () =>
  testConformance((options) => standIn.environment({ ...options, driver: "resident" })),
);
