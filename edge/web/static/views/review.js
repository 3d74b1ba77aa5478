// The review queue: operators' proposals, unknown faults clustered by similarity, and results near the threshold.

import { fetchJson, getJson, hasRole, postJson, renderImage, session } from "../api.js";
import { confirmChange } from "../change.js";
import { h, renderButton, renderCard, renderEmptyState, renderHeading } from "../dom.js";
import { capitalizeText, formatCount, formatDateTime } from "../format.js";
import { renderResultTile } from "../results.js";
import { createResultSnapshots, openTeachDialog } from "../teach.js";

const MAX_PROPOSAL_IMAGES = 3;
const MAX_CLUSTER_TILES = 12;
const TAUGHT_IMAGES_PER_CLUSTER = 3;

const skipResults = (results) => postJson("review/skip", { results: results.map(({ id }) => id) });

function renderProposalRow({ id, who: author, time, recipe, summary, change }, reload) {
  const acceptProposal = () => confirmChange("Accept the proposal", recipe, change, reload, `proposals/${id}/accept`);
  const deleteProposal = () => fetchJson("DELETE", `proposals/${id}`).then(reload);
  const imageResources = change.exemplar
    ? [`exemplars/${change.exemplar}`]
    : (change.shots ?? []).map((snapshot) => `shots/${snapshot.id}`);
  return h(
    ".item.proposal",
    imageResources.slice(0, MAX_PROPOSAL_IMAGES).map((resource) => renderImage(resource, { width: 240 })),
    h(".grow", h("strong", capitalizeText(summary)), h("p.muted", `${author} · ${formatDateTime(time)}`)),
    hasRole("engineer")
      ? [renderButton("", deleteProposal, "Decline"), renderButton(".primary", acceptProposal, "Accept…")]
      : hasRole("operator") && author === session.user.name && renderButton("", deleteProposal, "Withdraw"),
  );
}

function renderClusterRow(results, reload) {
  const skipCluster = () => skipResults(results).then(reload);
  const teachCluster = async () =>
    openTeachDialog(await createResultSnapshots(results.slice(0, TAUGHT_IMAGES_PER_CLUSTER)), "either", skipCluster);
  const tiles = results.slice(0, MAX_CLUSTER_TILES).map((result) => renderResultTile(result, reload));
  return h(
    ".item.cluster",
    h(".strip.grow", tiles),
    h(
      ".actions",
      h("strong", formatCount(results.length, results.length > 1 ? "similar part" : "part")),
      hasRole("operator") && [
        renderButton(".primary", teachCluster, "Name it…"),
        renderButton("", skipCluster, "Skip"),
      ],
    ),
  );
}

function renderQueue({ unknown: clusters, near: borderlineResults }, reload) {
  const clusterRows = clusters.map((results) => renderClusterRow(results, reload));
  const tiles = borderlineResults.map((result) => renderResultTile(result, reload));
  const skipButton = renderButton("", () => skipResults(borderlineResults).then(reload), "Skip these");
  return [
    renderCard(
      "Unknown faults, grouped by similarity",
      clusterRows.length ? clusterRows : renderEmptyState("Every recent reject has a known fault."),
    ),
    renderCard(
      "Nearest to the threshold",
      tiles.length ? h(".tiles", tiles) : renderEmptyState("No recent part needs a label."),
      tiles.length > 0 && hasRole("operator") && h("footer", skipButton),
    ),
  ];
}

export async function renderReviewView({ reload }) {
  // Proposals do not depend on the history, so they stay available when it cannot be read.
  const queueContent = getJson("review").then(
    (queue) => renderQueue(queue, reload),
    (error) => h("p.warning", error.message),
  );
  const proposalRows = (await getJson("proposals")).map((proposal) => renderProposalRow(proposal, reload));
  return h(
    ".stack",
    renderHeading("Review", renderButton("", reload, "Refresh")),
    proposalRows.length > 0 && renderCard("Proposals that wait for an engineer", proposalRows),
    await queueContent,
  );
}
