// A local file that uses localStorage as it loads is sometimes given, by Chromium, a copy that is never saved or shared.
// An answer from the browser shows that the page is known there.
const storageIsReady = Promise.allSettled([navigator.storage?.estimate()]);
document.body.setAttribute("aria-busy", true);
storageIsReady.then(() => document.body.removeAttribute("aria-busy"));

// Shows the language that the reader chose last, or else the browser's. Without this script, the switch still works.
{
  const STORED_NAME = "ernie-ft-language";
  const switches = { en: document.getElementById("english"), zh: document.getElementById("chinese") };

  // Where the browser gives a local file no storage, the choice lasts as long as the page.
  const storage = () => {
    try {
      return localStorage;
    } catch {
      return null;
    }
  };

  const show = (language) => {
    switches[language].checked = true;
    document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
    document.title = document.querySelector("title").dataset[language];
  };

  for (const [language, button] of Object.entries(switches)) {
    button.addEventListener("change", () => {
      show(language);
      storage()?.setItem(STORED_NAME, language);
    });
  }
  storageIsReady.then(() => {
    const wanted = [storage()?.getItem(STORED_NAME), ...navigator.languages, document.documentElement.lang];
    show(wanted.map((tag) => tag?.split("-")[0]).find((language) => language in switches));
  });
}
