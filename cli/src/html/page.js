const hues = [55, 130, 190, 320, 25, 265];
const followed = new Set();
let picks = 0;

// Highlights every mention of a value, and scrolls the other stages to their first.
function follow(mention) {
  const value = mention.dataset.v;
  const selector = `var[data-v="${value}"]`;
  const isNew = !followed.delete(value);
  const style = isNew ? `color: black; background: hsl(${hues[picks++ % hues.length]} 90% 70%)` : "";
  const stages = mention.closest(".stages");
  stages.querySelectorAll(selector).forEach(other => other.style.cssText = style);
  if (!isNew) return;
  followed.add(value);
  for (const column of stages.querySelectorAll("pre")) {
    const first = column.querySelector(selector);
    if (first && !column.contains(mention)) {
      column.scrollTop += first.getBoundingClientRect().top - mention.getBoundingClientRect().top;
    }
  }
}

addEventListener("click", ({ target }) => {
  if (target.matches("var")) follow(target);
  if (target.matches("button")) target.parentElement.classList.toggle("folded");
});
