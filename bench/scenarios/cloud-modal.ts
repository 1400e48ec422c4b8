import { ModalStandIn } from "../../test/cloud/modal/stand-in.ts";
import { cloudScenario } from "../cloud.ts";

export default cloudScenario("modal", () => new ModalStandIn());
