import AccountCircle from "@mui/icons-material/AccountCircle";
import Inventory from "@mui/icons-material/Inventory";
import Notifications from "@mui/icons-material/Notifications";
import Receipt from "@mui/icons-material/Receipt";
import {
  AppBar, Badge, Box, Breadcrumbs, Drawer, IconButton, LinearProgress, Link, List, ListItemButton,
  ListItemIcon, ListItemText, ListSubheader, TextField, Toolbar, Tooltip, Typography,
} from "@mui/material";
import { useEffect } from "react";
import {
  Link as RouterLink, Outlet, ScrollRestoration, useLocation, useNavigation,
} from "react-router";
import { DEPARTMENTS } from "../data.mjs";

const WIDTH = 240;

function Entry({ to, icon, children }) {
  return (
    <ListItemButton component={RouterLink} to={to} selected={useLocation().pathname === to}>
      <ListItemIcon>{icon}</ListItemIcon>
      <ListItemText primary={children} />
    </ListItemButton>
  );
}

export function Layout() {
  const loading = useNavigation().state === "loading";
  return (
    <Box sx={{ display: "flex" }}>
      <AppBar position="fixed" sx={{ zIndex: (theme) => theme.zIndex.drawer + 1 }}>
        <Toolbar sx={{ gap: 2 }}>
          <Typography variant="h6" component="div" sx={{ flexGrow: 1 }}>Chandlery</Typography>
          <TextField size="small" label="Search" variant="filled" />
          <Tooltip title="Notifications">
            <IconButton color="inherit">
              <Badge badgeContent={4} color="error"><Notifications /></Badge>
            </IconButton>
          </Tooltip>
          <Tooltip title="Account">
            <IconButton color="inherit"><AccountCircle /></IconButton>
          </Tooltip>
        </Toolbar>
        {loading && <LinearProgress color="secondary" />}
      </AppBar>
      <Drawer variant="permanent" sx={{ width: WIDTH, "& .MuiDrawer-paper": { width: WIDTH } }}>
        <Toolbar />
        <List component="nav" dense>
          <Entry to="/orders/page/1" icon={<Receipt />}>Orders</Entry>
          <ListSubheader component="div">Catalogue</ListSubheader>
          {DEPARTMENTS.map((name, place) => (
            <Entry key={name} to={`/catalogue/${place + 1}`} icon={<Inventory />}>{name}</Entry>
          ))}
        </List>
      </Drawer>
      <Box component="main" sx={{ flexGrow: 1, p: 3 }}>
        <Toolbar />
        <Outlet />
        <Typography component="footer" variant="caption" sx={{ display: "block", mt: 4 }}>
          Prices include tax.
        </Typography>
      </Box>
      <ScrollRestoration />
    </Box>
  );
}

export function Heading({ title, section, to }) {
  useEffect(() => {
    document.title = `${title} | Chandlery`;
  }, [title]);
  return (
    <>
      <Breadcrumbs>
        <Link component={RouterLink} to="/">Home</Link>
        <Link component={RouterLink} to={to}>{section}</Link>
        <Typography>{title}</Typography>
      </Breadcrumbs>
      <Typography variant="h4" component="h1" sx={{ my: 2 }}>{title}</Typography>
    </>
  );
}
