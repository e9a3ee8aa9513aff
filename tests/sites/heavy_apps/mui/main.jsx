import { createTheme, CssBaseline, LinearProgress, ThemeProvider } from "@mui/material";
import { createRoot } from "react-dom/client";
import { createBrowserRouter, Navigate } from "react-router";
import { RouterProvider } from "react-router/dom";
import { Layout } from "./Layout.jsx";
import { Catalogue, Failure, Order, Orders } from "./pages.jsx";

async function loader({ request }) {
  const response = await fetch(`/api${new URL(request.url).pathname}`, { signal: request.signal });
  if (!response.ok) throw response;
  return response.json();
}

const router = createBrowserRouter([
  {
    path: "/",
    Component: Layout,
    HydrateFallback: LinearProgress,
    children: [
      {
        ErrorBoundary: Failure,
        children: [
          { index: true, element: <Navigate to="/orders/page/1" replace /> },
          { path: "orders/page/:page", loader, Component: Orders },
          { path: "orders/:id", loader, Component: Order },
          { path: "catalogue/:page", loader, Component: Catalogue },
          { path: "*", Component: Failure },
        ],
      },
    ],
  },
]);

const theme = createTheme({ palette: { primary: { main: "#0b5394" } }, shape: { borderRadius: 8 } });

createRoot(document.getElementById("root")).render(
  <ThemeProvider theme={theme}>
    <CssBaseline />
    <RouterProvider router={router} />
  </ThemeProvider>,
);
