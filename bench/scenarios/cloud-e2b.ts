import { E2BStandIn } from "../../test/cloud/e2b-stand-in.ts";
import { cloudScenario } from "../cloud.ts";

export default cloudScenario("e2b", () => new E2BStandIn());
