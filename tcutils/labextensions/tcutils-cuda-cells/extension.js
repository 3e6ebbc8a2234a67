// JupyterLab takes every cell for Python. This has it colour, indent and comment a %%cuda cell as
// C++, and number its lines, which the compiler's and the simulator's messages refer to.
(() => {
  const NAME = "tcutils-cuda-cells";
  const CPP = "text/x-c++src";
  const watched = new WeakSet();

  function firstTime(object) {
    return !watched.has(object) && watched.add(object);
  }

  function watchCell(notebook, cell) {
    const { model } = cell;
    const update = () => {
      const isCuda = model.sharedModel.getSource().startsWith("%%cuda");
      if (isCuda === (model.mimeType === CPP)) return;
      model.mimeType = isCuda ? CPP : notebook.codeMimetype;
      cell.updateEditorConfig({ lineNumbers: isCuda || notebook.editorConfig.code.lineNumbers });
    };
    const later = () => queueMicrotask(update); // an editor takes no options during an edit
    model.contentChanged.connect(later, cell);
    model.mimeTypeChanged.connect(later, cell); // reset for all cells when a kernel starts
    update();
  }

  function watchPanel(panel) {
    const notebook = panel?.content;
    if (!notebook?.model?.cells || !firstTime(notebook)) return;
    const watchCells = () =>
      notebook.widgets
        .filter((cell) => cell.model.type === "code" && firstTime(cell))
        .forEach((cell) => watchCell(notebook, cell));
    notebook.model.cells.changed.connect(watchCells, notebook);
    watchCells();
  }

  const plugin = {
    id: `${NAME}:plugin`,
    autoStart: true,
    activate: (app) => app.shell.currentChanged.connect((_, { newValue }) => watchPanel(newValue)),
  };

  // The container that JupyterLab loads an extension from. With no imports, it needs no bundler.
  (window._JUPYTERLAB ??= {})[NAME] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
