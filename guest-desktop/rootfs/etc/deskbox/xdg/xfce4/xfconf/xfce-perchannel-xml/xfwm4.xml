<?xml version="1.0" encoding="UTF-8"?>
<channel name="xfwm4" version="1.0">
  <property name="general" type="empty">
    <property name="workspace_count" type="int" value="1"/>
    <!-- The panel's room. Its own claim comes late when the screen shrinks, and Chromium gives up
         being maximised if it is ever as large as the screen. -->
    <property name="margin_bottom" type="int" value="32"/>
    <property name="use_compositing" type="bool" value="false"/>
    <property name="button_layout" type="string" value="O|HMC"/>
    <property name="title_font" type="string" value="Noto Sans Bold 10"/>
    <property name="placement_ratio" type="int" value="100"/>
    <!-- Alt with a click or the wheel belongs to the program, and scrolling rolls nothing up. -->
    <property name="easy_click" type="string" value="None"/>
    <property name="mousewheel_rollup" type="bool" value="false"/>
    <property name="scroll_workspaces" type="bool" value="false"/>
    <property name="activate_action" type="string" value="bring"/>
  </property>
</channel>
