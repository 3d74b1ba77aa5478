// The station's recipes, and the audit log with a rollback to each earlier revision.

import { downloadFile, getJson, hasRole, postJson } from "../api.js";
import { confirmChange } from "../change.js";
import { confirmAction, promptText, showToast } from "../dialogs.js";
import { h, renderButton, renderCard, renderFileButton, renderHeading, renderIcon } from "../dom.js";
import { capitalizeText, formatCount, formatDateTime } from "../format.js";

function renderRecipeRow({ number, name, revision, active, good, faulty }, reload) {
  const switchRecipe = async () => {
    if (!(await confirmAction(`Switch to ${name}?`, "The next part is inspected with this recipe.", "Switch"))) return;
    await postJson(`recipes/${number}/switch`);
    reload();
  };
  const copyRecipe = async () => {
    const copyName = await promptText("Copy the recipe", "Name of the copy", `${name} copy`);
    if (copyName) await postJson(`recipes/${number}/copy`, { name: copyName }).then(reload);
  };
  const exportRecipe = () => downloadFile(`recipes/${number}/export`, `${name}.recipe`);
  return h(
    ".item.recipe",
    h("span.number", String(number)),
    h(
      ".grow",
      h("strong.name", name),
      h("p.muted", `revision ${revision} · ${good} good · ${formatCount(faulty, "fault exemplar")}`),
    ),
    active
      ? h("span.indicator.up", renderIcon("ok"), "Active")
      : hasRole("engineer") && renderButton(".primary", switchRecipe, "Switch"),
    hasRole("engineer") && [
      renderButton("", copyRecipe, "Copy"),
      renderButton("", exportRecipe, renderIcon("download"), "Export"),
    ],
  );
}

async function renderAuditLog(recipes, reload, limit = 30) {
  const entries = await getJson(`audit?limit=${limit}`);
  const renderEntry = ({ time, who: actor, action, detail, recipe: recipeNumber, revision }) => {
    const recipe = recipes.find(({ number }) => number === recipeNumber);
    const rollBack = () => confirmChange("Roll back", recipeNumber, { kind: "rollback", revision }, reload);
    const revisionText = recipe && revision != null ? ` · ${recipe.name}, revision ${revision}` : "";
    return h(
      ".item.entry",
      h(
        ".grow",
        h("span", action === "create" ? `New recipe: ${detail}` : capitalizeText(detail)),
        h("p.muted", `${formatDateTime(time)} · ${actor}${revisionText}`),
      ),
      hasRole("operator") &&
        revision != null &&
        revision < recipe?.revision &&
        renderButton("", rollBack, renderIcon("undo"), "Roll back to this"),
    );
  };
  const loadMore = async () => auditLog.replaceWith(await renderAuditLog(recipes, reload, 3 * limit));
  const loadMoreButton = entries.length === limit && renderButton("", loadMore, "Show older entries");
  const auditLog = renderCard("Audit log", entries.map(renderEntry), loadMoreButton);
  return auditLog;
}

export async function renderRecipesView({ reload }) {
  const recipes = await getJson("recipes");
  const createRecipe = async () => {
    const name = await promptText("New recipe", "Name of the product");
    if (name) await postJson("recipes", { name }).then(reload);
  };
  const importRecipe = async ([file]) => {
    const name = await promptText("Import a recipe", "Its name on this station", file.name.replace(/\.\w+$/, ""));
    if (!name) return;
    await postJson(`recipes/import?${new URLSearchParams({ name })}`, file);
    showToast(`Imported ${name}`);
    reload();
  };
  const actions = hasRole("engineer") && [
    renderFileButton("Import", {}, importRecipe),
    renderButton("", createRecipe, renderIcon("plus"), "New recipe"),
  ];
  const rows = recipes.map((recipe) => renderRecipeRow(recipe, reload));
  return h(".stack", renderHeading("Recipes", actions), renderCard(null, rows), await renderAuditLog(recipes, reload));
}
