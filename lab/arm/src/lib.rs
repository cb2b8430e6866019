//! An emulator of Azure Resource Manager for kubetrial's lab.
